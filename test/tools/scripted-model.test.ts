import { agent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { describe, expect, it } from "vitest";
import { createTestEngine } from "../support/engine.js";
import { createSpyTool, engine, mockServer, observeRun, registerAgent } from "./scenario.js";

const runAgent = async (agent, input = "Go.") => observeRun(await engine.client.start(agent, input));

describe.concurrent("scriptedModel", () => {
  const model = scriptedModel([
    { calls: [{ name: "lookup" }] },
    ({ messages }) => ({ text: `Re: ${messages[0].text}` }),
  ]);
  const echoAgent = registerAgent({ model, tools: [createSpyTool("lookup")] });
  it("serves concurrent runs, each from its first step, and records their requests", async () => {
    const runs = await Promise.all(["one", "two"].map((input) => runAgent(echoAgent, input)));
    expect(runs.map((run) => run.output)).toEqual(["Re: one", "Re: two"]);
    expect(model.requests.map((request) => request.turn).sort()).toEqual([1, 1, 2, 2]);
    expect(model.requests.at(-1)).toMatchObject({
      tools: [{ name: "lookup" }],
      messages: [{ role: "user" }, { role: "assistant", text: "" }, { role: "tool", name: "lookup", text: "fine" }],
    });
  });

  for (const [steps, expectedMessage] of [
    [[{ error: "Out of credit." }], "Out of credit."],
    [[{ error: new Error("Out of credit.") }], "Out of credit."],
    [[{ calls: [{ name: "lookup" }] }], "The script has 1 step, and the model was asked for turn 2. Add a step."],
  ] as const) {
    const failingAgent = registerAgent({ model: scriptedModel(steps as any) });
    it(`fails the run with "${expectedMessage}"`, async () =>
      expect((await runAgent(failingAgent)).error).toMatchObject({ code: "model_error", message: expectedMessage }));
  }

  let requestCount = 0;
  const flakyAgent = registerAgent({
    model: scriptedModel([
      () => (++requestCount === 1 ? { error: { message: "Busy.", statusCode: 503 } } : { text: "Done." }),
    ]),
  });
  it("repeats the same step after a transient error", async () =>
    expect([(await runAgent(flakyAgent)).output, requestCount]).toEqual(["Done.", 2]));

  it("rejects a step with an unknown option", () =>
    expect(() => scriptedModel([{ toolCalls: [] } as any])).toThrow("Step 1 of the script has no option `toolCalls`"));
});

it("testEngine overrides the model of every agent, including sub-agents", async ({ onTestFinished }) => {
  const providerModel = mockServer.createModel("mistral", (_, response) => response.writeHead(401).end());
  const subAgent = agent({ name: "sub_agent", model: providerModel });
  const parentAgent = agent({ name: "parent", model: providerModel, tools: [subAgent] });
  const model = scriptedModel([
    ({ tools }) => (tools ? { calls: [{ name: "sub_agent", args: { task: "Count." } }] } : { text: "Three." }),
    ({ messages }) => ({ text: `It says: ${messages.at(-1)?.text}` }),
  ]);
  const overrideEngine = await createTestEngine({ agents: [parentAgent], model });
  onTestFinished(overrideEngine.stop);
  expect((await (await overrideEngine.client.start(parentAgent, "Go.")).result()).output).toBe("It says: Three.");
});
