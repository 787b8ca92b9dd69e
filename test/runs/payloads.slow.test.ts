import { randomBytes } from "node:crypto";
import { connect, file } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { address, collectEvents, createTestEngine } from "../support/engine.js";
import {
  createCallStep,
  createMapStorage,
  createRange,
  createScriptedAgent,
  createTool,
  getExecutionSizes,
  getToolResultTexts,
  getUserTexts,
  sumValues,
} from "./support.js";

const [KB, MB] = [1024, 1024 * 1024];
const executedRunIds: string[] = [];
const countExecutions = (run) => executedRunIds.filter((id) => id === run.id).length;
const createPage = (page: number, size: number) => `${page}:`.padEnd(size, `<${page}>`);
const fetchTool = createTool("fetch", ({ page, size }, { runId }) => {
  executedRunIds.push(runId);
  return createPage(page, size);
});
const createFetchStep = (count, size, from = 0) => ({
  calls: createRange(count).map((page) => ({ name: "fetch", args: { page: from + page, size } })),
});
const doneStep = { text: "Done." };
const options = { tools: [fetchTool] };

const bucket = createMapStorage();
Object.assign(globalThis, { bucket });
const storageByTitle = { "with storage": "test/runs/fixtures/storage.js", "without storage": false };

describe.each(Object.entries(storageByTitle))("%s", async (_, storage) => {
  const parallelFetchAgent = createScriptedAgent("parallel_fetch", [createFetchStep(30, 300 * KB), doneStep], options);
  const largeWindowAgent = createScriptedAgent(
    "large_window",
    [...[0, 30, 60].map((from) => createFetchStep(30, 95_000, from)), createCallStep("none"), doneStep],
    options,
  );
  const oversizedResultAgent = createScriptedAgent("oversized_result", [createFetchStep(1, 3 * MB), doneStep], options);
  const subAgent = createScriptedAgent("sub_agent", [doneStep]);
  const calls = createRange(24).map(() => ({ name: "sub_agent", args: { task: "Help." } }));
  const parentAgent = createScriptedAgent("parent", [{ calls }, doneStep], { tools: [subAgent] });
  // With `rolloverEvents: 1`, every turn ends in continue-as-new.
  const { client, stop } = await createTestEngine({
    agents: [parallelFetchAgent, largeWindowAgent, oversizedResultAgent, parentAgent],
    storage,
    rolloverEvents: 1,
  });
  afterAll(stop);
  const pdf = file({ data: randomBytes(10 * MB), mediaType: "application/pdf" });

  it("stores 30 results of 300 KB in one turn, and executes each call once", async () => {
    const run = await client.start(parallelFetchAgent, storage ? ["Read this.", pdf] : "Go.");
    await run.result();
    expect(countExecutions(run)).toBe(30);
    const stored = (await collectEvents(run, "tool.completed")).map(({ content }) => content as string);
    expect(stored.filter((text) => text === createPage(Number.parseInt(text, 10), 300 * KB))).toHaveLength(30);
    const lastRequest = parallelFetchAgent.requests.at(-1)!;
    const marker = "\n\n[Cut: only the first 100000 of 307200 characters are shown.]";
    expect(
      getToolResultTexts(lastRequest).filter((text, index) => text === createPage(index + 1, 100_000) + marker),
    ).toHaveLength(30);
    if (!storage) return;
    expect((lastRequest.prompt[0]!.content[1] as any).data === pdf.data).toBe(true);
    expect(sumValues((await getExecutionSizes(run.id)).map(({ bytes }) => bytes))).toBeLessThan(1 * MB);
    expect(sumValues([...bucket.blobs.values()].map(({ length }) => length))).toBeGreaterThan(19 * MB);
  });

  it("preserves a context window of 8 MB across continue-as-new", async () => {
    const run = await client.start(largeWindowAgent, "Go.");
    await run.result();
    const [before, after] = largeWindowAgent.requests
      .slice(-2)
      .map((request) => getToolResultTexts(request).slice(0, 90));
    expect(sumValues(before!.map(({ length }) => length))).toBeGreaterThan(8 * MB);
    expect(after!.filter((text, index) => text === createPage(index + 1, 95_000))).toHaveLength(90);
    expect([getUserTexts(largeWindowAgent.requests.at(-1)!), countExecutions(run)]).toEqual([["Go."], 90]);
    expect(await getExecutionSizes(run.id)).toHaveLength(5);
  });

  it("starts sub-agents whose combined inputs exceed the size limit of one workflow task", async () => {
    const run = await client.start(parentAgent, "Go.", { context: "x".repeat(200 * KB) });
    expect((await run.result()).usage.turns).toBe(26);
  });

  if (storage) return;

  it("rejects a 10 MB PDF in start()", async () => {
    await expect(client.start(parallelFetchAgent, [pdf])).rejects.toThrow(
      "the limit is 1 MB. Set `storage` to allow more.",
    );
  });

  it("truncates a 3 MB result with a marker that names the tool, and executes the call once", async () => {
    const run = await client.start(oversizedResultAgent, "Go.");
    await run.result();
    expect(getToolResultTexts(oversizedResultAgent.requests[1]!)[0]).toMatch(
      /\[Cut: The result of "fetch" was 3 MB, over the limit of 1 MB\.\]$/,
    );
    expect(await collectEvents(run, "tool.completed")).toMatchObject([
      { status: "ok", error: { type: "ResultTooLarge" } },
    ]);
    expect(countExecutions(run)).toBe(1);
  });
});

it("rejects an invalid `storage` option in connect()", async () => {
  await expect(connect({ address, storage: "no-such-store.js" })).rejects.toThrow("there is no file no-such-store.js");
  await expect(connect({ address, storage: {} as never })).rejects.toThrow("must have the functions put");
});

it("completes sequential local reads whose results together exceed the size limit of one workflow task", async ({
  onTestFinished,
}) => {
  const readTool = createTool("fetch", ({ size }) => "x".repeat(size), { effect: "read" });
  const sequentialAgent = createScriptedAgent("sequential", [createFetchStep(12, 450 * KB), doneStep], {
    tools: [readTool],
    parallelToolCalls: false,
  });
  const { client, stop } = await createTestEngine({ agents: [sequentialAgent], storage: false });
  onTestFinished(stop);
  expect((await (await client.start(sequentialAgent, "Go.")).result()).output).toBe("Done.");
});
