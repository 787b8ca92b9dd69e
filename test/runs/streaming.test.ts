import { agent, type RunEvent } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { createTestEngine } from "../support/engine.js";
import { startMockServer, toEventStream } from "../support/provider/mock-server.js";
import { wireFormats } from "../support/provider/wire-formats.js";
import { temporalClient } from "../support/temporal-client.js";
import { createCallStep, createRange, createScriptedAgent, createTool } from "./support.js";

/** A text delta, a promise to await, a connection reset, or a tool call. */
type StreamStep = string | Promise<void> | { disconnect: true } | { toolName: string };

/** The responses that the mock provider has not yet streamed, keyed by run input. */
const scripts = new Map<string, StreamStep[][]>();
const mockServer = await startMockServer();
const model = mockServer.createModel("openai-chat", async (body, response) => {
  const sendEvents = (events: object[]) => new Promise((resolve) => response.write(toEventStream(events), resolve));
  const { parseRequest, toStreamEvents } = wireFormats["openai-chat"];
  response.writeHead(200, { "content-type": "text/event-stream" });
  const calls: { id: string; name: string; arguments: string }[] = [];
  for (const step of scripts.get(parseRequest(JSON.parse(body)).messages[0]!.texts![0]!)!.shift()!) {
    if (typeof step === "string") await sendEvents(toStreamEvents({ text: step }).slice(0, -1));
    else if (step instanceof Promise) await step;
    else if ("disconnect" in step) return response.destroy();
    else calls.push({ id: "call_1", name: step.toolName, arguments: "{}" });
  }
  await sendEvents(toStreamEvents({ calls }));
  response.end();
});
const writerAgent = agent({ name: "writer", model, tools: [createTool("look", () => "Seen.")] });

const progressReceived = Promise.withResolvers<void>();
const uploadTool = createTool("upload", async (_, ctx) => {
  ctx.progress({ percent: 50 });
  await progressReceived.promise;
});
const uploadAgent = createScriptedAgent("uploader", [createCallStep("upload"), { text: "Uploaded." }], {
  tools: [uploadTool],
});

const { client, stop } = await createTestEngine({ agents: [writerAgent, uploadAgent] });
afterAll(() => stop().finally(mockServer.close));

function startRun(replies: StreamStep[][], stream = true) {
  const input = `Script ${scripts.size}`;
  scripts.set(input, replies);
  return client.start(writerAgent, input, { stream });
}

/** Accumulates the streamed text of each turn, as a UI would. */
class TextSubscriber {
  turns: string[] = [];
  cursor?: string;

  /** Reads events after `cursor`. When turn 1 equals `text`, calls `onMatch` if given and otherwise returns. */
  async readEvents(run, text?: string, onMatch?: () => void) {
    for await (const event of run.events({ after: this.cursor }) as AsyncIterable<RunEvent>) {
      this.cursor = event.cursor;
      if (event.type === "text.reset") this.turns[event.turn - 1] = "";
      if (event.type === "text.delta") this.turns[event.turn - 1] += event.text;
      if (text === undefined || this.turns[0] !== text) continue;
      if (!onMatch) break;
      onMatch();
    }
    return this;
  }
}

describe.concurrent("streamed text equals the final text", () => {
  it("when the stream is interrupted and retried", async () => {
    const textReceived = Promise.withResolvers<void>();
    const run = await startRun([
      ["Your refund ", "is $50", textReceived.promise, { disconnect: true }],
      ["We refund ", "$5."],
    ]);
    const { turns } = await new TextSubscriber().readEvents(run, "Your refund is $50", textReceived.resolve);
    expect([turns, (await run.result()).output]).toEqual([["We refund $5."], "We refund $5."]);
  });

  it("for a subscriber that reconnects or joins mid-stream", async () => {
    const [disconnected, reconnected] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    const run = await startRun([["One ", disconnected.promise, "two ", reconnected.promise, "three."]]);
    const reconnecting = await new TextSubscriber().readEvents(run, "One ");
    disconnected.resolve();
    const lateJoining = await new TextSubscriber().readEvents(run, "One two ");
    await reconnecting.readEvents(run, "One two ", reconnected.resolve);
    // This subscriber reconnects only after the run has ended.
    await lateJoining.readEvents(run);
    expect([reconnecting.turns, lateJoining.turns]).toEqual([["One two three."], ["One two three."]]);
  });

  it("for a subscriber that was disconnected when the text was reset", async () => {
    const disconnected = Promise.withResolvers<void>();
    const run = await startRun([
      ["I cannot ", disconnected.promise, { disconnect: true }],
      [{ toolName: "look" }],
      ["Found."],
    ]);
    const subscriber = await new TextSubscriber().readEvents(run, "I cannot ");
    disconnected.resolve();
    await run.result();
    expect((await subscriber.readEvents(run)).turns).toEqual(["", "Found."]);
  });

  it("when the response exceeds the heartbeat size limit", async () => {
    const [firstReceived, secondReceived] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    const [firstChunk, secondChunk] = ["é😀".repeat(7000), "😀é".repeat(3000)];
    const run = await startRun([[firstChunk, firstReceived.promise, secondChunk, secondReceived.promise, "."]]);
    const subscriber = new TextSubscriber();
    const reading = subscriber.readEvents(run, firstChunk, firstReceived.resolve);
    await expect.poll(() => subscriber.turns[0] === firstChunk + secondChunk).toBe(true);
    secondReceived.resolve();
    expect((await reading).turns[0] === `${firstChunk}${secondChunk}.`).toBe(true);
  });

  it.for([
    { name: "multi-byte", text: createRange(9000).join("é😀") },
    { name: "JSON-escaped", text: createRange(3500).join('\u0001\u0002""\n') },
  ])(
    "for a subscriber that joins a long $name response, whose heartbeats stay inline",
    async ({ text }, { expect }) => {
      const textReceived = Promise.withResolvers<void>();
      const run = await startRun([[text, textReceived.promise, "."]]);
      const readHeartbeatEncoding = async () => {
        const [activity] = (await temporalClient.workflow.getHandle(run.id).describe()).raw.pendingActivities ?? [];
        const [payload] = activity?.heartbeatDetails?.payloads ?? [];
        return payload?.data?.length ? Buffer.from(payload.metadata!.encoding).toString() : undefined;
      };
      await expect.poll(readHeartbeatEncoding).toBeDefined();
      expect(await readHeartbeatEncoding()).toBe("json/plain");
      let received = "";
      for await (const event of run.events({ signal: AbortSignal.timeout(60_000) })) {
        if (event.type !== "text.delta") continue;
        received += event.text;
        expect([text.startsWith(received), received.isWellFormed()]).toEqual([true, true]);
        if (received === text) break;
      }
      textReceived.resolve();
      expect(received.length).toBe(text.length);
    },
  );

  it("when the run is cancelled mid-stream", async () => {
    const run = await startRun([["Half ", Promise.withResolvers<void>().promise]]);
    expect((await new TextSubscriber().readEvents(run, "Half ", () => void run.cancel())).turns).toEqual([""]);
  });
});

describe.concurrent("history", () => {
  it("has the same events with and without streaming", async () => {
    const textReceived = Promise.withResolvers<void>();
    const [streamed, unstreamed] = [
      await startRun([["A ", textReceived.promise, "B."]]),
      await startRun([["A ", "B."]], false),
    ];
    await new TextSubscriber().readEvents(streamed, "A ", textReceived.resolve);
    expect((await new TextSubscriber().readEvents(unstreamed)).turns).toEqual([]);
    expect(await getHistoryEventKinds(streamed.id)).toEqual(await getHistoryEventKinds(unstreamed.id));
  });

  it("does not store tool progress, which only live subscribers receive", async () => {
    const run = await client.start(uploadAgent, "Go.");
    const reports: unknown[] = [];
    for await (const event of run.events()) {
      if (event.type === "tool.progress") progressReceived.resolve(void reports.push(event.data));
    }
    expect(reports).toEqual([{ percent: 50 }]);
    expect((await Array.fromAsync(run.events())).map(({ type }) => type)).not.toContain("tool.progress");
  });
});

/** Returns a run's history event kinds, except workflow tasks, whose number depends on machine load. */
async function getHistoryEventKinds(id: string): Promise<string[]> {
  const { events } = await temporalClient.workflow.getHandle(id).fetchHistory();
  return events!.map((event: any) => event.attributes).filter((kind) => !kind.startsWith("workflowTask"));
}
