// Random inputs, activity results and signals, in the shapes that 0.1.0 stored. Changing them invalidates the digests.

export type Random = ReturnType<typeof createRandom>;

export function createRandom(seed: number) {
  let state = Math.imul(seed + 1, 2654435761) | 1;
  const next = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  return {
    next,
    chance: (probability: number) => next() < probability,
    pick: <T>(items: readonly T[]): T => items[Math.floor(next() * items.length)],
  };
}

const USAGE = { turns: 1, inputTokens: 1, outputTokens: 1 };
const TOOL_ERROR = { code: "tool_error", message: "Failed." };
const PLANS = {
  read: { effect: "read", timeout: 1000, attempts: 3, quick: true },
  slowRead: { effect: "read", timeout: 1000, attempts: 2 },
  idempotent: { effect: "idempotent", timeout: 1000, attempts: 3 },
  write: { effect: "write", timeout: 1000, attempts: 2 },
  gated: { effect: "write", timeout: 1000, attempts: 2, quick: true },
  subAgent: { effect: "write", timeout: 1000, attempts: 2, quick: true, subAgent: true },
};
const POLICIES = [{}, { quorum: 2, editable: true }, { expiresIn: 5000 }, { escalate: { after: 3000, roles: ["a"] } }];

export function createRunInput({ pick }: Random) {
  const parent = { id: "parent", key: "0", gate: pick(["turn", "wake"]) };
  const lineage = { root: { runId: "root", agent: "root" }, depth: pick([1, 1, 1, 5]), doubts: {} };
  const variants = [
    ...Array(4).fill({ input: "Go." }),
    { input: "Go.", parent },
    { input: "Go.", parent: { ...parent, gate: "turn" }, lineage },
    { input: "Go.", parent: { ...parent, gate: "turn" }, lineage },
    { sessionId: "session" },
    { agent: pick(Object.keys(PLANS)), invoked: true, input: {} },
    { agent: "ask", question: { text: "Yes?", policy: pick(POLICIES) } },
  ];
  return { v: 1, agent: "agent", ...pick(variants) };
}

/** Returns a function that gives the result of an activity of one run. */
export function createActivityResults({ chance, pick }: Random) {
  const on = pick([undefined, undefined, ["tool.started", "tool.completed", "approval.requested", "run.failed"]]);
  let [turn, recordCount] = [0, 0];
  const createRecord = (events: object[], rest = {}) => ({ v: 1, events, id: `${recordCount++}`, on, ...rest });

  function createToolRecord(requests: any[], activity: string) {
    const outcomes = Object.fromEntries(requests.map((request) => [request.call.id, pickOutcome(request, activity)]));
    const results = requests
      .filter(({ call }) => outcomes[call.id].next === "done")
      .map(({ call }) => ({ type: "tool.completed", callId: call.id, name: call.name, ...pickResult() }));
    return createRecord(results, { outcomes });
  }

  const pickResult = () =>
    pick([
      ...Array(3).fill({ status: "ok", content: "Done." }),
      { status: "ok", content: "The tool finished and returned nothing." },
      { status: "error", content: "The tool is unavailable for now, and nothing happened." },
      { status: "error", content: "The tool ran, but what it returned cannot be stored as JSON." },
      { status: "ok", content: "Cut.", error: { type: "ResultTooLarge", message: "Too large." } },
      { status: "error", content: "No." },
    ]);

  function pickOutcome({ call, doubted }: any, activity: string) {
    const { effect, attempts, subAgent } = call.plan;
    const ask = { next: "ask", args: chance(0.9) ? call.args : { added: 1 }, policy: pick(POLICIES) };
    if (doubted || (call.name === "gated" && (!call.grant || chance(0.1)))) return ask;
    if (chance(0.05) && !call.uncertain)
      return { next: "dispatch", plan: { ...call.plan, timeout: call.plan.timeout + 1 } };
    if (chance(0.05)) return { next: "dispatch", delay: pick([undefined, 1000]) };
    if (subAgent) return { next: "delegate", task: "Go." };
    if (activity !== "callTool" && effect !== "read") return { next: "dispatch" };
    if (call.attempt < attempts && chance(0.3))
      return { next: "retry", delay: pick([0, 700]), uncertain: effect !== "read" && chance(0.5) };
    const doubt = effect !== "read" && chance(0.2) ? "It threw Error." : undefined;
    return { next: "done", doubt, fatal: chance(0.04) ? TOOL_ERROR : undefined };
  }

  function createModelRecord() {
    const entry = { type: "model.completed", turn: ++turn, usage: USAGE };
    if (chance(0.03)) return createRecord([], { failure: { code: "model_error", message: "Refused." } });
    if (chance(0.15)) return createRecord([{ ...entry, parts: [{ type: "text", text: "Done." }] }], { answer: {} });
    const parts = Array.from({ length: pick([1, 2, 3, 4, 6]) }, (_, index) => ({
      type: "call",
      id: `call-${turn}-${index + 1}`,
      name: pick(Object.keys(PLANS)),
      args: { value: chance(0.01) ? "x".repeat(200_000) : pick([1, 2]) },
    }));
    const plans = Object.fromEntries(parts.map(({ id, name }) => [id, PLANS[name]]));
    return createRecord([{ ...entry, parts }], { plans, serial: chance(0.15) || undefined });
  }

  const activities = {
    begin({ agent, question }) {
      if (question || agent in PLANS) return createRecord([], { plan: PLANS[agent] });
      return createRecord([], { profile: { budget: { turns: pick([3, 100]) }, rolloverEvents: pick([60, 4000]) } });
    },
    record: (_scope, events) => createRecord(events),
    copyWindow: () => createRecord([]),
    openBacklog: () => ({ messages: [], more: false }),
    callModel: createModelRecord,
    callTool: (_scope, request) => createToolRecord([request], "callTool"),
    screenCall: (_scope, request) => createToolRecord([request], "screenCall"),
    callToolsQuickly: (_scope, requests) =>
      createToolRecord(
        requests.filter(() => chance(0.8)),
        "callToolsQuickly",
      ),
    arrivalOf: () => undefined,
    checkEdit: (_scope, { args }) => (chance(0.7) ? { args } : { problem: "Invalid." }),
    finishDelegation: (_scope, { call }, { result, doubt, fatal }) =>
      createRecord([{ type: "tool.completed", callId: call.id, name: call.name, ...result }], {
        outcomes: { [call.id]: { next: "done", doubt, fatal } },
      }),
    resumeRun: () =>
      chance(0.5) ? { input: { v: 1, agent: "subAgent" } } : { ending: createChildOutcome("run.completed") },
  };
  return (name: string, args: any[]) => activities[name](...args);
}

export function createChildOutcome(type: string, code?: string) {
  const error = code && { code, message: "Failed." };
  return { v: 1, events: [{ type, output: "Done.", error, usage: USAGE }], unreported: USAGE, state: error && {} };
}

/** A signal that a client, the parent or a sub-agent might send next. */
export function createSignal({ chance, pick, next }: Random, run: { approvalIds: string[]; childKeys: string[] }) {
  const id = `${next()}`;
  if (run.approvalIds.length > 0 && chance(0.6)) {
    const vote = { id, approvalId: pick(run.approvalIds.slice(-4)), user: { id: pick(["a", "b", "c"]) } };
    return ["vote", { ...vote, decision: chance(0.85) ? "approve" : "deny", args: chance(0.2) ? { id } : undefined }];
  }
  if (run.childKeys.length > 0 && chance(0.6))
    return ["report", { key: pick(run.childKeys), serial: 1, spent: USAGE, asking: chance(0.4), idle: chance(0.4) }];
  if (chance(0.02)) return chance(0.5) ? ["halt", TOOL_ERROR] : ["close"];
  return chance(0.4)
    ? ["message", { id, content: "Hello.", steer: chance(0.5) || undefined }]
    : ["pause", chance(0.25)];
}
