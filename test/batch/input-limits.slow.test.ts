import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "perdure";
import { describe, expect, it, type TestContext } from "vitest";
import { createTempDirectory } from "../production/support.js";
import { CLI_PATH } from "../support/cli-fixture.js";
import { address } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { createItems } from "./support.js";

const MB = 2 ** 20;

describe("the command line refuses", () => {
  const directory = createTempDirectory();
  const files = {
    "report-memory.cjs":
      'process.on("exit", () => require("fs").writeSync(1, String(process.resourceUsage().maxRSS)));',
    "app.mjs": `import { agent } from "${import.meta.resolve("../../dist/index.js")}";
      import { scriptedModel } from "${import.meta.resolve("../../dist/testing/index.js")}";
      export const echo = agent({ name: "echo", model: scriptedModel([]) });`,
    "rows.json": `[${"1,".repeat(8 * MB)}1]`,
    "huge.csv": "",
    "part.pdf": "",
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  truncateSync(join(directory, "huge.csv"), 1024 * MB);
  truncateSync(join(directory, "part.pdf"), 60 * MB);

  it.for([
    ["a batch file, unread", "perdure batch app.mjs huge.csv", "huge.csv exceeds the limit of 256 MB", 250],
    ["a pipe, at the limit", "cat huge.csv | perdure batch app.mjs -", "input exceeds the limit of 256 MB", 550],
    ["a JSON array, at the first extra row", "perdure batch app.mjs rows.json", "at most 250000 rows", 350],
    ["a run's files together, unread", `perdure run app.mjs${" --file part.pdf".repeat(6)}`, "limit of 64 MB", 350],
  ] as const)("%s", async ([, line, message, maxMegabytes]) => {
    const script = `perdure() { "$NODE" -r ./report-memory.cjs "$CLI_PATH" "$@" --address ${address}; }; ${line}`;
    const env = { PATH: process.env.PATH, NODE: process.execPath, CLI_PATH };
    const { promise, resolve } = Promise.withResolvers<any>();
    execFile("sh", ["-c", script], { cwd: directory, env }, (error, stdout, stderr) =>
      resolve({ code: error?.code, stdout, stderr }),
    );
    const { code, stdout, stderr } = await promise;
    expect(Number.parseInt(stdout, 10) / 1024).toBeLessThan(maxMegabytes);
    expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
  });
});

describe("a batch that does not start", () => {
  /** A client on a new task queue, and the statuses of that queue's page workflows. */
  async function createQueue({ onTestFinished }: TestContext) {
    const taskQueue = randomUUID();
    const client = await connect({ address, taskQueue });
    onTestFinished(() => client.close());
    const query = `TaskQueue = '${taskQueue}' AND WorkflowType = 'perdureItemPage'`;
    const listPageStatuses = async () =>
      (await Array.fromAsync(temporalClient.workflow.list({ query }))).map(({ status }) => status.name).sort();
    return { client, listPageStatuses };
  }

  it.for([
    { name: "too many items", items: Array(250_001).fill({ input: "Go." }), message: "at most 250000 items" },
    { name: "an invalid last item", items: [...createItems(600), { input: "" }], message: "item 601 is empty" },
  ])("stores nothing of an array with $name", async ({ items, message }, context) => {
    const { client, listPageStatuses } = await createQueue(context);
    await expect(client.batch("echo", items)).rejects.toThrow(message);
    // Visibility lags, so wait for a later batch's only page.
    await client.batch("echo", createItems(1));
    await expect.poll(listPageStatuses).not.toEqual([]);
    expect(await listPageStatuses()).toEqual(["RUNNING"]);
  });

  it("closes the pages of an iterable that throws", async (context) => {
    const { client, listPageStatuses } = await createQueue(context);
    function* generateItems() {
      yield* createItems(600);
      throw new Error("The source failed.");
    }
    await expect(client.batch("echo", generateItems())).rejects.toThrow("The source failed.");
    await expect.poll(listPageStatuses).toEqual(["TERMINATED", "TERMINATED"]);
  });

  it("closes its pages, and not the job's, if another caller starts the same id first", async (context) => {
    const { client, listPageStatuses } = await createQueue(context);
    const id = randomUUID();
    async function* generateItems() {
      await client.batch("echo", createItems(1), { id });
      yield* createItems(1);
    }
    await client.batch("echo", generateItems(), { id });
    await expect.poll(listPageStatuses).toEqual(["RUNNING", "TERMINATED"]);
  });
});
