import { agent, type Run, tool } from "perdure";
import { type ScriptedRequest, type ScriptedStep, scriptedModel } from "perdure/testing";
import { z } from "zod";
import { temporalClient } from "../support/temporal-client.js";

export const createTool = (name: string, run: (args: any, ctx: any) => unknown, options: object = {}) =>
  tool({ name, description: "", input: z.looseObject({}), run, ...options });

export function createScriptedAgent(name: string, steps: ScriptedStep[], options: object = {}) {
  const model = scriptedModel(steps);
  return Object.assign(agent({ name, description: name, model, ...options }), { requests: model.requests });
}

export const createCallStep = (name: string, args: object = {}) => ({ calls: [{ name, args }] });

const createTextSelector = (role: string) => (request: ScriptedRequest) =>
  request.messages.filter((message) => message.role === role).map(({ text }) => text);

/** Return the texts of a model request's user messages and tool results, respectively. */
export const [getUserTexts, getToolResultTexts] = [createTextSelector("user"), createTextSelector("tool")];

export const expiredKeyStep = { error: { message: "The key has expired.", statusCode: 401 } };
export const promptTooLongStep = { error: { message: "prompt is too long", statusCode: 400 } };

/** Returns `[1, …, length]`. */
export const createRange = (length: number) => Array.from({ length }, (_, index) => index + 1);
export const sumValues = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** Waits for the run to end, and returns the types of its `run.*` events in order. */
export const collectLifecycleTypes = async (run: Pick<Run, "events">) =>
  (await Array.fromAsync(run.events())).map(({ type }) => type).filter((type) => type.startsWith("run."));

/** Vote options for a user who did not start the run. */
export const approverOptions = { user: { id: "finance-1" }, wait: "1 minute" };

/** Returns the history size of each execution in a run's continue-as-new chain, oldest first. */
export async function getExecutionSizes(workflowId: string) {
  const sizes: { runId: string; events: number; bytes: number }[] = [];
  const { workflowService: service } = temporalClient;
  for (let runId: string | undefined; ;) {
    const request = { namespace: "default", execution: { workflowId, runId } };
    const info = (await service.describeWorkflowExecution(request)).workflowExecutionInfo!;
    sizes.unshift({ runId: info.execution!.runId!, events: +info.historyLength!, bytes: +info.historySizeBytes! });
    const { history } = await service.getWorkflowExecutionHistory({ ...request, maximumPageSize: 1 });
    runId = history!.events![0]!.workflowExecutionStartedEventAttributes!.continuedExecutionRunId!;
    if (!runId) return sizes;
  }
}

/** Creates a custom payload store backed by a Map. */
export function createMapStorage() {
  const blobs = new Map<string, Uint8Array>();
  return {
    blobs,
    put: async (key: string, bytes: Uint8Array) => blobs.set(key, bytes),
    get: async (key: string) => blobs.get(key)!,
  };
}
