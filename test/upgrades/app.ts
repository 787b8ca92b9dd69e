// The agents whose runs are recorded. Agent and tool names are stored in the recordings.
import { agent, batch, RetryableError, ToolError, tool, waitForAnswer, waitForEvent, waitForTime } from "perdure";
import { type ScriptedStep, scriptedModel } from "perdure/testing";
import { z } from "zod";

const defineTool = (name: string, options: object) =>
  tool({ name, description: "A tool.", input: z.object({ cents: z.int().optional() }), run: () => "ok", ...options });

/** The `download` tool resolves `started`, then blocks until a scenario resolves `released`. */
export const download = { started: Promise.withResolvers<void>(), released: Promise.withResolvers<void>() };

const dropConnection = () => Promise.reject(new Error("Connection reset."));

let recallCount = 0;

export const tools = [
  defineTool("look_up", { effect: "read" }),
  defineTool("export", { effect: "read", run: () => "A long report. ".repeat(5000) }),
  defineTool("reserve", {
    effect: "idempotent",
    retry: { attempts: 2, delay: 10 },
    run: (_, { attempt }) => (attempt === 1 ? Promise.reject(new RetryableError("Busy.")) : "reserved"),
  }),
  defineTool("download", {
    effect: "read",
    async run() {
      download.started.resolve();
      await download.released.promise;
      return "ok";
    },
  }),
  defineTool("post", {}),
  defineTool("wire", { run: dropConnection }),
  defineTool("wire_verified", { run: dropConnection, verify: () => ({ outcome: "applied", result: "ok" }) }),
  defineTool("wire_awaited", { run: dropConnection, inDoubt: { wait: true } }),
  defineTool("pay", { approval: { quorum: 2, editable: true, expiresIn: "3650 days" } }),
  defineTool("await_payment", { run: () => waitForEvent(["paid", "disputed"], { timeout: "3650 days" }) }),
  defineTool("await_nothing", { effect: "read", run: () => waitForEvent("never", { timeout: 1 }) }),
  defineTool("consult", { effect: "read", run: () => waitForAnswer("Proceed?") }),
  defineTool("poll", {
    run: () => waitForTime(1, { state: 1 }),
    resume: (_, { state }) => (state < 4 ? waitForTime(0, { state: state + 1 }) : "ok"),
  }),
  defineTool("remit", {
    key: () => "INV-7",
    approval: { stages: [{}, {}], evidence: { iban: "DE01" } },
    limits: [{ name: "daily", amount: ({ cents }) => cents, max: 50, period: "3650 days", approval: true }],
    compensate: () => (++recallCount === 1 ? Promise.reject(new ToolError("Refused.")) : "recalled"),
  }),
  defineTool("lapse", { approval: { expiresIn: "1s" } }),
  defineTool("appeal", { approval: { roles: ["finance"], escalate: { after: "1s", roles: ["board"] } } }),
];

const createCallStep = (...names: string[]) => ({ calls: names.map((name) => ({ name, args: { cents: 100 } })) });
const finalStep: ScriptedStep = () => ({ text: "Done." });
const defineAgent = (name: string, steps: ScriptedStep[], options = {}) =>
  agent({ name, description: "An agent.", tools, model: scriptedModel([...steps, finalStep]), ...options });

const payer = defineAgent("payer", [createCallStep("look_up", "pay")], {
  on: { "approval.requested"() {}, "run.completed"() {} },
});
const poster = defineAgent("poster", [createCallStep("post")]);

let recoveringCallCount = 0;

export const agents = [
  payer,
  poster,
  defineAgent("clerk", [createCallStep("look_up", "reserve", "nonsense"), createCallStep("look_up", "post")]),
  defineAgent("dispatcher", [({ messages }) => createCallStep(messages[0].text)]),
  defineAgent("exporter", [createCallStep("export")]),
  defineAgent("doubter", [createCallStep("wire"), createCallStep("wire")]),
  defineAgent(
    "resolver",
    ["wire_verified", "wire_awaited", "wire", "wire"].map((name) => createCallStep(name)),
  ),
  defineAgent("collector", [
    createCallStep("await_payment", "await_nothing", "consult", "poll"),
    createCallStep("await_payment"),
  ]),
  defineAgent("remitter", [createCallStep("post"), createCallStep("remit"), createCallStep("lapse")], {
    compensateOn: ["denied"],
  }),
  defineAgent("repeater", [createCallStep("remit")]),
  defineAgent("waiter", [createCallStep("lapse"), createCallStep("appeal")]),
  defineAgent("manager", [{ calls: [{ name: "payer", args: { task: "Pay." } }] }], { tools: [payer] }),
  defineAgent("chat", [finalStep, { error: "Refused." }]),
  defineAgent("recovering", [() => (++recoveringCallCount === 1 ? { error: "Refused." } : createCallStep("post"))]),
  defineAgent("typist", [finalStep, { text: '{"paid":true}' }], { output: z.object({ paid: z.boolean() }) }),
  defineAgent("marathon", Array(8).fill(createCallStep("post")), {
    compaction: { afterTokens: 300, model: scriptedModel([() => ({ text: "A summary." })]) },
  }),
];

export const nightly = batch({ name: "nightly", agent: poster, items: () => [{ input: "Post." }], onEnd() {} });
