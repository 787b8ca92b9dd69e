// The app that the batch commands load. It appends each row's id to the file `ledger`. In the working directory,
// `hold-<id>` blocks that row's tool call and `fail-<id>` fails its second model call.
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { agent, batch, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

const parseRow = ({ messages }) => JSON.parse(messages.find(({ role }) => role === "user").text);

const post = tool({
  name: "post",
  description: "Post a row.",
  input: z.object({ id: z.string() }),
  approval: ({ id }) => id === "large",
  async run({ id }) {
    appendFileSync("ledger", `${id}\n`);
    while (existsSync(`hold-${id}`)) await sleep(50);
  },
});

const usage = { inputTokens: 1000, outputTokens: 0 };

export const clerk = agent({
  name: "clerk",
  tools: [post],
  pricing: { input: 1000, output: 0 },
  model: scriptedModel([
    (request) => ({ calls: [{ name: "post", args: { id: parseRow(request).id } }], usage }),
    (request) => {
      const { id, say = `Posted ${id}` } = parseRow(request);
      return existsSync(`fail-${id}`) ? { error: "The provider refused." } : { text: say, usage };
    },
  ]),
});

export const nightly = batch({
  name: "nightly",
  agent: clerk,
  items: () => ["001", "002"].map((id) => ({ key: id, input: { id } })),
});
