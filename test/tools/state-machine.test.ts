import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { upgradeToolCallRecord } from "../../dist/protocol/format-1.js";
import { getInvocationDoubt, getKnownOutcome, getNextAction } from "../../dist/protocol/tool-call-state-machine.js";

const createCall = (effect: string, state = {}, plan = {}): any => ({
  id: "call-1-1",
  name: "pay",
  args: { cents: 1 },
  attempt: 1,
  plan: { effect, timeout: 1000, attempts: 3, backoff: { delay: 300, maxDelay: 500 }, ...plan },
  ...state,
});
const [read, idempotent, write] = ["read", "idempotent", "write"].map((effect) => createCall(effect));
const [lastRead, lastIdempotent, lastWrite] = [read, idempotent, write].map((call) => ({ ...call, attempt: 3 }));
const uncertain = { ...lastIdempotent, uncertain: true };
const subAgent = createCall("write", {}, { subAgent: true });

/** Facts that depend on the deployed tool are functions of the call. */
const toTool = (call: any) => ({ effect: call.plan.effect, delay: 1000, maxDelay: 1500 });
const createThrow =
  (kind?: string, rest = {}) =>
  (call: any) => ({
    type: "threw",
    kind,
    error: { type: "TypeError", message: "Boom." },
    tool: toTool(call),
    ...rest,
  });
const createTimeout =
  (rest = {}) =>
  (call: any) => ({ type: "timedOut", timeout: 1000, tool: toTool(call), ...rest });
const createNotStarted = (reason: string, plan?: object) => ({ type: "notStarted", reason, plan });
const createSubAgentFailure = (code: string, rest = {}) => ({
  type: "subAgentFailed",
  error: { code, message: "Failed." },
  retryable: true,
  ...rest,
});
const verified = createCall("write", {}, { verify: true });
const unknownOutcome = { result: { status: "timeout", content: "" }, reason: "Timed out.", body: "running" };
const createResolved = (outcome: string, by: string) => ({ type: "resolved", resolution: { outcome, by } });
const workerLost = { type: "workerLost" };
const denied = { type: "rejected", result: { status: "denied", content: "No." } };
const createWaitingCall = (effect: string, end?: object, plan = {}) =>
  createCall(effect, { uncertain: effect !== "read", wait: { request: { type: "time" }, serial: 1, end } }, plan);
const [elapsed, timedOut] = [{ type: "elapsed" }, { type: "timeout" }];
const resumingWrite = createWaitingCall("write", elapsed);
const keyed = createCall("write", { claims: { key: { claim: { workflowId: "first" } } } }, { hasClaims: true });
const createNeedsKey = (workflowId: string) => ({ type: "needsKey", need: { claim: { workflowId } } });
const limit = { name: "daily", amount: 2, used: 0, max: 1, period: 1000 };
const fatal = { code: "tool_error", message: "Failed." };

/** Reduces an action to one line, so that a row shows everything that the action does. */
function formatAction({ type, delay, update, suspension, result, doubt, fatal, resumeAs }: any) {
  return [
    type,
    suspension?.type,
    result?.status,
    result?.code,
    update?.attempt && `attempt ${update.attempt}`,
    delay && `after ${delay} ms`,
    update?.uncertain && "uncertain",
    update?.plan && `as ${update.plan.effect}`,
    update?.grant && "with grant",
    doubt && "in doubt",
    fatal && `fails with ${fatal.code}`,
    resumeAs && `resumable at attempt ${resumeAs.attempt}`,
  ]
    .filter(Boolean)
    .join(", ");
}

// biome-ignore format: one row per line
const rows: [description: string, call: any, fact: any, expected: string][] = [
  ["a write returns", write, { type: "returned", result: { status: "ok", content: "" } }, "record, ok"],
  ["an uncertain call returns", uncertain, { type: "returned", result: { status: "ok", content: "" } }, "record, ok"],

  ["a read throws", read, createThrow(), "dispatch, attempt 2, after 1000 ms"],
  ["a read throws again", { ...read, attempt: 2 }, createThrow(), "dispatch, attempt 3, after 1500 ms"],
  ["a read throws on its last attempt", lastRead, createThrow(), "record, error"],
  ["an idempotent call throws", idempotent, createThrow(), "dispatch, attempt 2, after 1000 ms, uncertain"],
  ["an idempotent call throws on its last attempt", lastIdempotent, createThrow(), "record, error, in doubt"],
  ["a write throws", write, createThrow(), "record, error, in doubt"],
  ["a cancelled idempotent call throws", idempotent, createThrow(undefined, { cancelled: true }), "record, unknown, in doubt"],
  ["a write throws ToolError", write, createThrow("tell"), "record, error"],
  ["a write stops at a safepoint", write, createThrow("safepoint"), "record, cancelled"],
  ["an uncertain call stops at a safepoint", uncertain, createThrow("safepoint"), "record, unknown, in doubt"],
  ["a write throws RetryableError", write, createThrow("retry"), "dispatch, attempt 2, after 1000 ms"],
  ["a write throws RetryableError on its last attempt", lastWrite, createThrow("retry"), "record, error, unavailable"],
  ["a cancelled write throws RetryableError", write, createThrow("retry", { cancelled: true }), "record, error, unavailable"],
  ["an uncertain call throws RetryableError", { ...uncertain, attempt: 2 }, createThrow("retry"), "dispatch, attempt 3, after 1500 ms, uncertain"],
  ["an uncertain call throws RetryableError on its last attempt", uncertain, createThrow("retry"), "record, unknown, in doubt"],
  ["a write throws FatalError", write, createThrow("fail"), "record, error, in doubt, fails with tool_error"],
  ["an idempotent call throws FatalError", idempotent, createThrow("fail"), "record, error, fails with tool_error"],
  ["an uncertain call throws FatalError", uncertain, createThrow("fail"), "record, error, in doubt, fails with tool_error"],
  ["a third-party tool crashes", read, createThrow("crash"), "record, error, fails with engine_error"],

  ["a read times out", read, createTimeout(), "dispatch, attempt 2, after 1000 ms"],
  ["a read times out on its last attempt", lastRead, createTimeout(), "record, timeout"],
  ["an idempotent call times out", idempotent, createTimeout(), "dispatch, attempt 2, after 1000 ms, uncertain"],
  ["a cancelled idempotent call times out", idempotent, createTimeout({ cancelled: true }), "record, timeout, in doubt"],
  ["a write times out", write, createTimeout(), "record, timeout, in doubt"],
  ["a read is abandoned", read, { type: "abandoned" }, "record, cancelled"],

  ["a read loses its worker", read, workerLost, "dispatch, attempt 2, after 300 ms"],
  ["a read loses its worker on its last attempt", lastRead, workerLost, "record, unknown"],
  ["an idempotent call loses its worker", idempotent, workerLost, "dispatch, attempt 2, after 300 ms, uncertain"],
  ["an idempotent call loses its worker on its last attempt", lastIdempotent, workerLost, "record, unknown, in doubt"],
  ["a write loses its worker", write, workerLost, "record, unknown, in doubt"],
  ["a format 1 call loses its worker", createCall("read", {}, { backoff: undefined }), workerLost, "dispatch, attempt 2, after 100 ms"],
  ["a write's worker is silent", write, { type: "workerSilent" }, "suspend, attemptReport"],
  ["a sub-agent's authorization loses its worker", subAgent, workerLost, "dispatch, attempt 2, after 300 ms"],

  ["a call is not executed locally", write, createNotStarted("notLocal"), "dispatch"],
  ["a worker shuts down first", read, createNotStarted("workerShutdown"), "dispatch"],
  ["a call is deferred, however often", { ...write, redispatchCount: 100 }, { ...createNotStarted("deferred"), deferral: { delayMs: 700, queuedAt: 1 } }, "dispatch, after 700 ms"],
  ["the thread pool is busy", write, createNotStarted("threadPoolBusy"), "dispatch"],
  ["the run's input is unreadable", write, createNotStarted("runUnreadable"), "dispatch, after 1000 ms"],
  ["the request is unreadable", write, createNotStarted("requestUnreadable"), "dispatch, after 5000 ms"],
  ["the request is unreadable again", { ...write, redispatchCount: 2 }, createNotStarted("requestUnreadable"), "dispatch, after 20000 ms"],
  ["a write gets no lease", write, createNotStarted("noLease"), "dispatch"],
  ["the worker lacks the agent", write, createNotStarted("agentUnknown"), "dispatch, after 200 ms"],
  ["workers have lacked the agent for 40 dispatches", { ...write, redispatchCount: 40 }, createNotStarted("agentUnknown"), "dispatch, after 5000 ms"],
  ["a call's MCP server is unavailable", write, createNotStarted("serverUnavailable"), "suspend, toolServer"],
  ["a call's MCP server is available again", { ...write, redispatchCount: 3 }, { type: "serverAvailable" }, "dispatch, after 400 ms"],
  ["a call has used all its dispatches", { ...write, redispatchCount: 100 }, createNotStarted("noLease"), "record, error, unavailable"],
  ["an uncertain call has used all its dispatches", { ...uncertain, redispatchCount: 100 }, createNotStarted("noLease"), "record, unknown, in doubt"],
  ["a deploy makes a read a write", read, createNotStarted("toolChanged", write.plan), "dispatch, as write"],
  ["a deploy makes an uncertain call a write", uncertain, createNotStarted("toolChanged", write.plan), "record, unknown, in doubt"],

  ["a write with verify throws", verified, createThrow(), "suspend, resolution"],
  ["a write with verify times out", verified, createTimeout(), "suspend, resolution"],
  ["a write with verify loses its worker", verified, workerLost, "suspend, resolution"],
  ["a write with verify throws FatalError", verified, createThrow("fail"), "record, error, in doubt, fails with tool_error"],
  ["a write with inDoubt.wait throws", createCall("write", {}, { inDoubt: { wait: true } }), createThrow(), "suspend, resolution"],
  ["an uncertain call with verify is rejected", { ...uncertain, plan: { ...uncertain.plan, verify: true } }, denied, "suspend, resolution"],
  ["an activity reports an unknown outcome", verified, { type: "inDoubt", ...unknownOutcome }, "suspend, resolution"],
  ["an unknown outcome stays unresolved", verified, { type: "unresolved", ...unknownOutcome }, "record, timeout, in doubt"],
  ["a call is resolved as applied", verified, createResolved("applied", "person"), "record, ok, empty"],
  ["verify finds no effect", verified, createResolved("not_applied", "verify"), "dispatch, attempt 2, after 300 ms"],
  ["verify finds no effect after the last attempt", { ...verified, attempt: 3 }, createResolved("not_applied", "verify"), "record, error, not_applied"],
  ["a person finds no effect", verified, createResolved("not_applied", "person"), "record, error, not_applied"],

  ["a call is rejected", write, denied, "record, denied"],
  ["an uncertain call is rejected", uncertain, denied, "record, unknown, in doubt"],
  ["the run stops", write, { type: "runStopped" }, "record, cancelled, resumable at attempt 1"],
  ["the run stops between attempts", uncertain, { type: "runStopped" }, "record, unknown, in doubt, resumable at attempt 3"],

  ["a read returns a wait", lastRead, { type: "returnedWait", request: {} }, "suspend, wait, attempt 1"],
  ["a write returns a wait", write, { type: "returnedWait", request: {} }, "suspend, wait, attempt 1, uncertain"],
  ["a wait ends", createWaitingCall("write"), { type: "waitEnded", end: elapsed }, "dispatch, uncertain"],
  ["a read consumes an event", createWaitingCall("read"), { type: "waitEnded", end: { type: "event" } }, "dispatch, uncertain"],
  ["that read's resume throws on its last attempt", { ...createWaitingCall("read", { type: "event" }), uncertain: true, attempt: 3 }, createThrow(), "record, error, in doubt"],
  ["a write's wait elapses, with no resume", resumingWrite, { type: "noResume" }, "record, ok"],
  ["a read's wait times out, with no resume", createWaitingCall("read", timedOut), { type: "noResume" }, "record, ok"],
  ["a write's wait times out, with no resume", createWaitingCall("write", timedOut), { type: "noResume" }, "record, timeout, in doubt"],
  ["the same, with verify", createWaitingCall("write", timedOut, { verify: true }), { type: "noResume" }, "suspend, resolution"],
  ["a write's resume throws", resumingWrite, createThrow(), "dispatch, attempt 2, after 1000 ms, uncertain"],
  ["a write's resume loses its worker", resumingWrite, workerLost, "dispatch, attempt 2, after 300 ms, uncertain"],
  ["a write's resume throws ToolError", resumingWrite, createThrow("tell"), "record, error"],
  ["a write's resume throws RetryableError on its last attempt", { ...resumingWrite, attempt: 3 }, createThrow("retry"), "record, unknown, in doubt"],
  ["a waiting write is found to have had no effect", resumingWrite, createResolved("not_applied", "verify"), "record, error, not_applied"],
  ["the run stops while a write waits", createWaitingCall("write"), { type: "runStopped" }, "record, unknown, in doubt, resumable at attempt 1"],
  ["the fatal result of a write's resume is recorded", resumingWrite, { type: "recorded", fatal }, "complete, fails with tool_error, resumable at attempt 1"],
  ["a call is carried", resumingWrite, { type: "carried" }, "carry"],
  ["a waiting call is restored", resumingWrite, { type: "restored" }, "suspend, wait"],
  ["a call with an open request is restored", { ...write, openRequest: { approval: {} } }, { type: "restored" }, "suspend, approval"],

  ["a call needs approval", write, { type: "needsApproval", args: {}, policy: {} }, "suspend, approval"],
  ["a call is approved", write, { type: "approved", args: {}, grant: {} }, "dispatch, with grant"],
  ["a call is approved with evidence", write, { type: "approved", args: {}, grant: { evidence: {} } }, "authorize, with grant"],
  ["a keyed call is approved", keyed, { type: "approved", args: {}, grant: {} }, "authorize, with grant"],
  ["a call may exceed a limit", keyed, { type: "approved", args: {}, grant: { limit } }, "authorize"],
  ["a call needs its key", write, createNeedsKey("first"), "suspend, key"],
  ["an uncertain call needs its key again", { ...uncertain, claims: keyed.claims }, createNeedsKey("first"), "suspend, key"],
  ["an uncertain call needs another key", { ...uncertain, claims: keyed.claims }, createNeedsKey("second"), "record, unknown, in doubt"],
  ["a deploy gives an uncertain call a key", uncertain, createNeedsKey("first"), "record, unknown, in doubt"],
  ["a call that waits for its key is restored", keyed, { type: "restored", isCarried: true }, "suspend, key"],
  ["a call needs its limits", write, { type: "needsLimits", needs: [] }, "suspend, limits"],
  ["a keyed write returns isError", keyed, { type: "returned", result: { status: "error" } }, "record, error, in doubt"],
  ["a keyed write throws ToolError", keyed, createThrow("tell"), "record, error"],
  ["an uncertain keyed call throws ToolError", { ...uncertain, claims: keyed.claims }, createThrow("tell"), "record, error, in doubt"],
  ["a claim is decided", keyed, { type: "claimed" }, "authorize"],
  ["a limit is exceeded", write, { type: "limitExceeded", limit }, "record, blocked"],
  ["a limit with an approval is exceeded", write, { type: "limitExceeded", limit, approval: { policy: {} } }, "suspend, approval"],
  ["a call needs a sub-agent", subAgent, { type: "needsSubAgent", task: "Pay." }, "suspend, subAgent"],
  ["a sub-agent fails", subAgent, createSubAgentFailure("model_error"), "record, error, in doubt, resumable at attempt 1"],
  ["a read-only sub-agent fails", read, createSubAgentFailure("model_error"), "record, error, resumable at attempt 1"],
  ["a sub-agent is terminated", subAgent, createSubAgentFailure("engine_error", { retryable: false }), "record, error, in doubt"],
  ["a sub-agent exceeds its budget", subAgent, createSubAgentFailure("budget_exceeded"), "record, error, fails with budget_exceeded"],
  ["a sub-agent stops with its parent", subAgent, createSubAgentFailure("cancelled", { runFailure: fatal }), "record, error, fails with tool_error"],

  ["a result is recorded", write, { type: "recorded" }, "complete"],
  ["an in-doubt result is recorded", write, { type: "recorded", doubt: "Lost." }, "complete, in doubt"],
  ["a write's fatal result is recorded", write, { type: "recorded", fatal }, "complete, fails with tool_error"],
  ["a read's fatal result is recorded", lastRead, { type: "recorded", fatal }, "complete, fails with tool_error, resumable at attempt 1"],
  ["a sub-agent's fatal result is recorded", { ...subAgent, delegated: true }, { type: "recorded", fatal }, "complete, fails with tool_error, resumable at attempt 1"],
];

describe("getNextAction", () => {
  it.for(rows)("%s", ([, call, fact, expected]) => {
    const frozen = Object.freeze(structuredClone(call));
    expect(formatAction(getNextAction(frozen, typeof fact === "function" ? fact(call) : fact))).toBe(expected);
  });

  it("makes the attempt after `not_applied` check the record of the one that it repeats", () => {
    const action = getNextAction({ ...verified, recordId: "record" }, createResolved("not_applied", "verify") as any);
    expect(action).toMatchObject({ type: "dispatch", update: { repeats: ["record"] } });
  });

  it("never dispatches a write again after an attempt that may have taken effect", async () => {
    const facts = [createThrow(), createThrow("fail"), createThrow("crash"), createTimeout(), () => workerLost];
    const property = fc.property(fc.constantFrom(...facts), fc.integer({ min: 1, max: 100 }), (createFact, attempt) => {
      const call = createCall("write", { attempt }, { attempts: 100 });
      expect(getNextAction(call, createFact(call))).toMatchObject({ type: "record", doubt: expect.any(String) });
    });
    await fc.assert(property, { seed: 12 });
  });
});

describe("getKnownOutcome", () => {
  it.for([
    [write, { type: "returned", result: { status: "ok" } }, "applied"],
    [uncertain, { type: "returned", result: { status: "ok" } }, "applied"],
    [write, { type: "returned", result: { status: "error", code: "unstorable" } }, "applied"],
    [write, { type: "returned", result: { status: "error" } }, undefined],
    [write, createNotStarted("noLease"), "not_applied"],
    [write, denied, "not_applied"],
    [write, createThrow("tell")(write), "not_applied"],
    [write, createThrow("retry")(write), "not_applied"],
    [write, createThrow("safepoint")(write), undefined],
    [write, createThrow()(write), undefined],
    [write, createTimeout()(write), undefined],
    [uncertain, createNotStarted("noLease"), undefined],
  ])("row %#", ([call, fact, expected]) => {
    expect(getKnownOutcome(call, fact)).toBe(expected);
  });
});

describe("getInvocationDoubt", () => {
  it.for([
    [write, { status: "ok" }, false],
    [write, { status: "ok", code: "too_large" }, true],
    [write, { status: "error", code: "unstorable" }, true],
    [write, { status: "error" }, true],
    [write, { status: "error", code: "unavailable" }, false],
    [write, { status: "error", doubtful: true }, false],
    [idempotent, { status: "error" }, false],
  ])("row %#", ([call, result, expected]) => {
    expect(getInvocationDoubt(call, result) !== undefined).toBe(expected);
  });
});

describe("a decision stored in format 1", () => {
  it.for([
    [{ next: "done", doubt: "Lost." }, "complete, in doubt"],
    [{ next: "dispatch" }, "dispatch"],
    [{ next: "dispatch", delay: 1000 }, "dispatch, after 1000 ms"],
    [{ next: "dispatch", plan: write.plan }, "dispatch, as write"],
    [{ next: "retry", delay: 700, uncertain: false }, "dispatch, attempt 3, after 700 ms"],
    [{ next: "retry", delay: 700, uncertain: true }, "dispatch, attempt 3, after 700 ms, uncertain"],
    [{ next: "ask", args: {}, policy: {} }, "suspend, approval"],
    [{ next: "delegate", task: "Pay." }, "suspend, subAgent"],
  ])("%j leads to the same action", ([decision, expected]) => {
    const { facts } = upgradeToolCallRecord({ v: 1, events: [], outcomes: { id: decision } } as any);
    expect(formatAction(getNextAction({ ...write, attempt: 2 }, facts.id))).toBe(expected);
  });
});
