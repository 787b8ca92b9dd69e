import { FatalError } from "perdure";
import { afterAll, describe, expect, it } from "vitest";
import { createBreakpoint } from "../support/breakpoint.js";
import { collectEvents, createTestEngine } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { createCallStep, createScriptedAgent, createTool, getToolResultTexts } from "./support.js";

const CARD_NUMBER = "4111111111111111";

const createParentAgent = (subAgent) =>
  createScriptedAgent(
    `over_${subAgent.name}`,
    [createCallStep(subAgent.name, { task: "Look it up." }), (request) => ({ text: getToolResultTexts(request)[0] })],
    {
      tools: [subAgent],
      afterTool(_call, { content, error }) {
        const text = error?.message ?? content;
        return text.replace(CARD_NUMBER, "[card]");
      },
    },
  );

const failTool = createTool("fail", () => Promise.reject(new FatalError(`Card ${CARD_NUMBER} is locked.`)));
const breakpoint = createBreakpoint<string>();
const waitTool = createTool("wait", (_, { runId }) => breakpoint.hit(runId));
const [answering, refused, fatal, resumed] = [
  createScriptedAgent("answering", [{ text: `It is ${CARD_NUMBER}.` }]),
  createScriptedAgent("refused", [{ error: `Card ${CARD_NUMBER} was refused.` }]),
  createScriptedAgent("fatal", [createCallStep("fail")], { tools: [failTool] }),
  createScriptedAgent("resumed", [createCallStep("wait"), { text: `Still ${CARD_NUMBER}.` }], { tools: [waitTool] }),
].map(createParentAgent);

const { client, stop } = await createTestEngine({ agents: [answering, refused, fatal, resumed] });
afterAll(stop);

/** Every payload and string in the latest execution's history. */
async function readRawHistory(workflowId: string): Promise<string> {
  const history = await temporalClient.workflow.getHandle(workflowId).fetchHistory();
  const collectText = (value): string[] => {
    if (value instanceof Uint8Array) return [Buffer.from(value).toString()];
    return value && typeof value === "object" ? Object.values(value).flatMap(collectText) : [`${value}`];
  };
  return collectText(history).join("\n");
}

async function startAndWait(agent) {
  const run = await client.start(agent, "Go.");
  const [{ subRunId }] = (await collectEvents(run, "tool.started")) as any;
  return { run, subRun: client.run(subRunId) };
}

describe.concurrent("what afterTool removes from a sub-agent's result", () => {
  it("is not in the parent's history, and remains the sub-agent's own output", async () => {
    const { run, subRun } = await startAndWait(answering);
    expect((await run.result()).output).toBe("It is [card].");
    expect(await readRawHistory(run.id)).not.toContain(CARD_NUMBER);
    const output = `It is ${CARD_NUMBER}.`;
    expect(await readRawHistory(subRun.id)).toContain(output);
    expect(await subRun.result()).toMatchObject({ output, usage: { turns: 1 } });
    expect(await subRun.describe()).toMatchObject({ status: "completed", output });
    expect(await collectEvents(subRun, "run.completed")).toMatchObject([{ output }]);
  });

  it.for([
    ["is returned to the model", refused, "completed", "model_error"],
    ["fails the tree", fatal, "failed", "tool_error"],
  ] as const)("is not in the parent's history after a failure that %s", async ([, agent, status, code]) => {
    const { run, subRun } = await startAndWait(agent);
    const description = await run.describe();
    expect(description.status).toBe(status);
    expect(description.output ?? description.error.message).toContain("Card [card]");
    expect(await readRawHistory(run.id)).not.toContain(CARD_NUMBER);
    const error = { code, message: expect.stringContaining(CARD_NUMBER) };
    await expect(subRun.result()).rejects.toMatchObject(error);
    expect(await subRun.describe()).toMatchObject({ status: "failed", error });
    expect(await collectEvents(subRun, "run.failed")).toMatchObject([{ error }]);
  });

  it("is not in the history of a retry that resumes the sub-agent", async () => {
    const run = await client.start(resumed, "Go.");
    const subRun = client.run(await breakpoint.reached);
    await temporalClient.workflow.getHandle(run.id).signal("halt", { code: "engine_error", message: "Stopped." });
    breakpoint.release();
    await expect(run.result()).rejects.toThrow("Stopped.");
    await run.retry();
    expect((await run.result()).output).toBe("Still [card].");
    expect(await readRawHistory(run.id)).not.toContain(CARD_NUMBER);
    expect((await subRun.result()).output).toBe(`Still ${CARD_NUMBER}.`);
  });
});
