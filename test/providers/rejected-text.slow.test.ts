// Text that a provider rejects with a 400, as under a content policy.
import { describe, expect, it, vi } from "vitest";
import { createMockProvider } from "../support/provider/mock-provider.js";
import {
  createSpyTool,
  createToolCallResponse,
  doneResponse,
  engine,
  mockServer,
  observeRun,
  registerAgent,
  testScenario,
} from "../tools/scenario.js";

const logSpy = vi.spyOn(console, "error");
const FLAGGED = "flagged-text";
const rejection = { status: 400, body: { error: { message: "Content Exists Risk" } } };

describe.concurrent("rejected text", () => {
  testScenario(
    "in a result fails the run, and a retry omits that result alone",
    {
      tools: [createSpyTool("fetch_page", () => FLAGGED), createSpyTool("pay", () => "receipt-1")],
      replies({ raw, messages }) {
        if (raw.includes(FLAGGED)) return rejection;
        return messages.length === 1 ? createToolCallResponse("fetch_page", "pay") : doneResponse;
      },
    },
    async ({ error, run, requests, getExecutions }) => {
      expect([error.message, requests.length]).toEqual([expect.stringMatching(/Content Exists Risk.*retry/s), 2]);
      await run.retry();
      const { output, getEvents } = await observeRun(run);
      expect([output, getExecutions("pay").length]).toEqual(["Done.", 1]);
      expect(requests.at(-1).messages.flatMap(({ role, texts }) => (role === "tool" ? texts : []))).toEqual([
        expect.stringMatching(/status "ok".*left out/),
        "receipt-1",
      ]);
      expect(getEvents("model.completed").at(-1).warnings).toEqual([
        expect.stringContaining("without the result of call-1-1: Content Exists Risk"),
      ]);
      expect(logSpy.mock.calls.join()).toContain("accepted only without a part");
      expect(logSpy.mock.calls.join()).not.toContain("Content Exists Risk");
    },
  );

  testScenario(
    "in a run's input is never omitted",
    { input: FLAGGED, replies: ({ raw }) => (raw.includes(FLAGGED) ? rejection : doneResponse) },
    async ({ run, requests }) => {
      await run.retry();
      await expect(run.result()).rejects.toMatchObject({ code: "model_error" });
      expect(requests).toHaveLength(2);
    },
  );

  /** Returns a function that sends messages to a new session, and returns each one's output or error code. */
  function createSessionSender(getReply) {
    const { model, requests } = createMockProvider(mockServer, "mistral", getReply);
    const sessionAgent = registerAgent({ model });
    async function sendMessages(...contents: string[]) {
      const outcomes: string[] = [];
      for (const content of contents) {
        const answer = await engine.client.session(sessionAgent, sessionAgent.name).send(content);
        const { output, code } = await answer.result().catch((error) => error);
        outcomes.push(output ?? code);
      }
      return outcomes;
    }
    const getSentTexts = () => requests.at(-1).messages.flatMap(({ texts }) => texts);
    return { sendMessages, getSentTexts, requests };
  }
  const note = expect.stringContaining("left out");

  const repeated = createSessionSender(({ raw }) => (raw.includes(FLAGGED) ? rejection : doneResponse));
  it("in a session's messages fails those messages only", async () => {
    const { sendMessages, getSentTexts, requests } = repeated;
    expect(await sendMessages("A", FLAGGED, FLAGGED, "B")).toEqual(["Done.", "model_error", "model_error", "Done."]);
    const requestCount = requests.length;
    expect(await sendMessages("C")).toEqual(["Done."]);
    expect(getSentTexts()).toEqual(["A", "Done.", note, note, "B", "Done.", "C"]);
    expect(requests).toHaveLength(requestCount + 1);
  });

  const refused = createSessionSender(({ raw }) =>
    raw.includes(FLAGGED) ? { text: "No.", rawFinish: "content_filter" } : doneResponse,
  );
  it("that the model refuses to answer fails its own message only", async () => {
    expect(await refused.sendMessages("A", FLAGGED, "B")).toEqual(["Done.", "model_error", "Done."]);
    expect([refused.getSentTexts(), refused.requests.length]).toEqual([["A", "Done.", note, "B"], 4]);
  });

  const accepted = createSessionSender(({ raw }) =>
    raw.includes(FLAGGED) && raw.includes('"B"') ? rejection : doneResponse,
  );
  it("that the provider once accepted is omitted too", async () => {
    expect(await accepted.sendMessages(FLAGGED, "A", "B", "B")).toEqual(["Done.", "Done.", "model_error", "Done."]);
    expect(accepted.getSentTexts()).toEqual([note, "Done.", "A", "Done.", "B", "B"]);
  });

  const longText = "x".repeat(5000);
  const compacted = createSessionSender(({ raw }) => {
    if (raw.includes(FLAGGED)) return rejection;
    if (raw.includes("Summarise this")) return { text: "Summary." };
    return raw.includes(longText) && raw.includes('"C"') ? { status: 413 } : doneResponse;
  });
  it("is omitted from a summary's transcript, and after the compaction", async () => {
    const outcomes = await compacted.sendMessages(FLAGGED, longText, FLAGGED, "B", "C");
    expect(outcomes).toEqual(["model_error", "Done.", "model_error", "Done.", "Done."]);
    expect(compacted.getSentTexts()).toEqual([expect.stringContaining("Summary."), "Done.", note, "B", "Done.", "C"]);
  });
});
