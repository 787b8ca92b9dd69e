import { randomUUID } from "node:crypto";
import * as fc from "fast-check";
import { scriptedModel } from "perdure/testing";
import { afterAll, describe, expect, it } from "vitest";
import { Omissions } from "../../dist/activities/model/omissions.js";
import { buildRequest } from "../../dist/activities/model/request.js";
import { EMPTY_WINDOW, getPastCalls, reduceWindow, serializeWindow } from "../../dist/protocol/context-window.js";
import { collectEvents, createTestEngine } from "../support/engine.js";
import {
  createCallStep,
  createRange,
  createScriptedAgent,
  createTool,
  getToolResultTexts,
  getUserTexts,
  promptTooLongStep,
} from "./support.js";

const tools = [createTool("fetch", ({ page }) => `page ${page}: ${"x".repeat(400)}`)];
const fetchThenAnswer = ({ turn }) => (turn <= 6 ? createCallStep("fetch", { page: turn }) : { text: "Done." });
const createSummaryModel = (reply) => scriptedModel([reply]);
const summary = { text: "Pages were fetched.", usage: { inputTokens: 7, outputTokens: 3 } };
const getPromptSize = ({ prompt }) => JSON.stringify(prompt).length;
const limitPromptSize = (maxSize, step) => (request) =>
  getPromptSize(request) > maxSize ? promptTooLongStep : step(request);
const createReaderAgent = (name, step, compaction) => createScriptedAgent(name, [step], { tools, compaction });

const thresholdAgent = createReaderAgent("threshold", fetchThenAnswer, {
  afterTokens: 500,
  model: createSummaryModel(() => summary),
});
const overflowAgent = createReaderAgent("overflow", limitPromptSize(2500, fetchThenAnswer), {
  model: createSummaryModel(() => summary),
});
const failingSummaryModel = createSummaryModel(() => ({ error: "No summary today." }));
const failingSummaryAgent = createReaderAgent("failing_summary", fetchThenAnswer, {
  afterTokens: 500,
  model: failingSummaryModel,
});
let canSummarize = false;
const recoveringAgent = createReaderAgent("recovering", limitPromptSize(2500, fetchThenAnswer), {
  model: createSummaryModel(() => (canSummarize ? summary : { error: "No summary today." })),
});
const noCompactionAgent = createReaderAgent("no_compaction", limitPromptSize(2500, fetchThenAnswer), false);
const echoAgent = createReaderAgent(
  "echo",
  limitPromptSize(2500, (request) => ({ text: getUserTexts(request).at(-1) })),
  { model: createSummaryModel(limitPromptSize(2500, () => summary)) },
);

const { client, stop } = await createTestEngine({
  agents: [thresholdAgent, overflowAgent, failingSummaryAgent, recoveringAgent, noCompactionAgent, echoAgent],
  rolloverEvents: 30,
});
afterAll(stop);

const getFetchedPages = async (run) =>
  (await run.transcript()).flatMap(({ role, content }) => (role === "tool" ? Number(/\d+/.exec(content)) : []));

describe.concurrent("compaction", () => {
  it.for([thresholdAgent, overflowAgent])(
    "shortens the prompt while the journal keeps every entry: $name",
    async (agent) => {
      const run = await client.start(agent, "Read.");
      const { usage } = await run.result();
      const last = agent.requests.at(-1)!;
      expect(getUserTexts(last)).toEqual([expect.stringContaining(summary.text)]);
      expect(getToolResultTexts(last).length).toBeLessThan(6);
      expect(await getFetchedPages(run)).toEqual(createRange(6));
      const usageEvents = [
        ...(await collectEvents(run, "model.completed")),
        ...(await collectEvents(run, "context.compacted")),
      ];
      const outputTokens = usageEvents.reduce((sum, event) => sum + event.usage.outputTokens, 0);
      expect(usage).toMatchObject({ turns: 7, outputTokens });
    },
  );

  it("leaves the prompt unchanged if summarization fails", async () => {
    const run = await client.start(failingSummaryAgent, "Read.");
    expect(await collectEvents(run, "context.compacted")).toEqual([]);
    expect(failingSummaryModel.requests).not.toEqual([]);
    expect([
      getUserTexts(failingSummaryAgent.requests.at(-1)!),
      getToolResultTexts(failingSummaryAgent.requests.at(-1)!).length,
    ]).toEqual([["Read."], 6]);
  });

  it("fails a run whose prompt exceeds the context window, and retry() succeeds once summarization works", async () => {
    await expect((await client.start(noCompactionAgent, "Read.")).result()).rejects.toThrow("prompt is too long");
    const run = await client.start(recoveringAgent, "Read.");
    await expect(run.result()).rejects.toThrow("its summary failed: No summary today.");
    canSummarize = true;
    await run.retry();
    await run.result();
    expect(await getFetchedPages(run)).toEqual(createRange(6));
  });

  it("lets a session continue after a message that exceeds the context window", async () => {
    const session = client.session(echoAgent, randomUUID());
    await expect((await session.send("x".repeat(200_000))).result()).rejects.toMatchObject({ code: "model_error" });
    expect((await (await session.send("Hello?")).result()).output).toBe("Hello?");
    await session.close();
  });
});

/** Journal entries grouped by turn. Each result's content is its call ID, and results arrive in any order. */
const journalArbitrary = fc
  .array(fc.record({ order: fc.shuffledSubarray([0, 1, 2, 3]), steered: fc.boolean() }), { minLength: 1, maxLength: 7 })
  .map((shapes) =>
    shapes.map(({ order, steered }, index): any[] => {
      const turn = index + 1;
      const toCallId = (number) => `call-${turn}-${number}`;
      // A provider may give every call the same id.
      const calls = order.toSorted().map((n) => ({ type: "call", id: toCallId(n), providerId: "same", name: "fetch" }));
      const parts = [{ type: "text", text: "Next." }, ...calls.map((part) => ({ ...part, args: { of: part.id } }))];
      return [
        { type: "model.completed", turn, provider: "scripted", parts, usage: summary.usage },
        ...order.map((n) => ({ type: "tool.completed", callId: toCallId(n), status: "ok", content: toCallId(n) })),
        ...(steered ? [{ type: "message.received", content: "Go on.", steer: true }] : []),
      ];
    }),
  );

function expectCallsPairedWithResults(window) {
  const { model } = thresholdAgent.options;
  const turnConfig = { system: "", tools: [], choice: "auto" };
  const { prompt } = buildRequest({ model }, thresholdAgent, turnConfig, window, new Omissions(model)).request;
  const getPartsAt = (index, type): any[] =>
    [prompt[index]?.content ?? []].flat().filter((part: any) => part.type === type);
  expect(prompt[0]!.role).toBe("user");
  for (let index = -1; index < prompt.length; index++) {
    expect(getPartsAt(index + 1, "tool-result").map((part) => [part.toolCallId, part.output.value])).toEqual(
      getPartsAt(index, "tool-call").map((part) => [part.toolCallId, part.input.of]),
    );
  }
}

it("keeps every call paired with its result, for any compaction turn and number of dropped messages", async () => {
  const property = fc.property(journalArbitrary, (journal) => {
    const callIds = journal.flat().flatMap((entry) => entry.callId ?? []);
    for (let turnCount = 1; turnCount <= journal.length; turnCount++) {
      const uncompacted = reduceWindow(EMPTY_WINDOW, [
        { type: "run.started", input: "Read." },
        ...journal.slice(0, turnCount).flat(),
      ]);
      for (let dropped = 1; dropped <= uncompacted.messages.length; dropped++) {
        const compacted = reduceWindow(uncompacted, [
          { type: "context.compacted", summary: "So far.", dropped, usage: summary.usage },
        ]);
        const windowEntry = { type: "_window", chunk: serializeWindow(compacted), last: true };
        const restored = reduceWindow(EMPTY_WINDOW, [windowEntry, ...journal.slice(turnCount).flat()]);
        expectCallsPairedWithResults(compacted);
        expectCallsPairedWithResults(restored);
        expect(getPastCalls(restored).map(({ id }) => id)).toEqual(callIds.toSorted());
      }
    }
  });
  await fc.assert(property, { seed: 5, numRuns: 30 });
});

it("retains a bounded number of compacted calls, including at least one per tool", () => {
  const createTurnEntries = (turn: number) => [
    {
      type: "model.completed",
      turn,
      usage: {},
      parts: [{ type: "call", id: "c", name: turn > 1 ? "fetch" : "verify" }],
    },
    { type: "tool.completed", callId: "c", status: "ok", content: "" },
    ...(turn % 1000 === 0 ? [{ type: "context.compacted", summary: "So far.", dropped: 1001 }] : []),
  ];
  const calls = getPastCalls(reduceWindow(EMPTY_WINDOW, createRange(8000).flatMap(createTurnEntries)));
  expect(calls).toHaveLength(5002);
  expect(calls.slice(0, 3).map(({ name, turn }) => `${name} ${turn}`)).toEqual([
    "verify 1",
    "fetch 3000",
    "fetch 3001",
  ]);
});
