// Each agent makes one write, whose tool has a key, a limit that all calls share, or neither.
import { agent, createWorker, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

const input = z.object({ invoice: z.string() });
const pay = { description: "Pay an invoice.", input, run: () => "Paid." };
const tools = [
  tool({ ...pay, name: "plain" }),
  tool({ ...pay, name: "keyed", key: ({ invoice }) => invoice }),
  tool({ ...pay, name: "limited", limits: [{ name: "daily", max: 1_000_000, period: "1 day" }] }),
];

const agents = tools.map((write) => {
  const model = scriptedModel([
    ({ messages }) => ({ calls: [{ name: write.name, args: { invoice: messages.at(-1)?.text } }] }),
    ({ messages }) => ({ text: messages.at(-1)?.text ?? "" }),
  ]);
  return agent({ name: write.name, model, tools: [write] });
});

const worker = await createWorker({ agents, address: process.argv[2] });
process.on("disconnect", () => process.exit());
process.send?.("ready");
await worker.run();
