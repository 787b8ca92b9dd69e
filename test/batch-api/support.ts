import type { Job } from "perdure";
import { signals, workflowTypes } from "../../dist/protocol/stored-names.js";
import { createTestEngine } from "../support/engine.js";
import { type BatchProviderName, type BatchServerOptions, startBatchServer } from "../support/provider/batch-server.js";
import type { Completion, ParsedRequest } from "../support/provider/wire-format.js";
import { temporalClient } from "../support/temporal-client.js";
import { createAuditor } from "./app.js";

export const getInput = ({ messages }: ParsedRequest): string =>
  messages.find(({ role }) => role === "user")!.texts![0];

/** Calls a tool in each turn but the last, and then repeats the item's input. */
export const createReply =
  (turnCount = 1) =>
  (request: ParsedRequest): Completion => {
    const turn = request.messages.filter(({ role }) => role === "tool").length + 1;
    if (turn === turnCount) return { text: getInput(request) };
    return { reasoning: "Thinking.", calls: [{ id: `call_${turn}`, name: "look_up", arguments: "{}" }] };
  };

interface FixtureOptions extends Partial<BatchServerOptions> {
  provider?: BatchProviderName;
  entry?: object;
  agentOptions?: object;
}

export async function createFixture({
  provider = "openai-responses",
  entry,
  agentOptions,
  ...options
}: FixtureOptions) {
  const server = await startBatchServer(provider, { reply: createReply(), ...options });
  const auditor = createAuditor({ ...server.entry, ...entry }, agentOptions);
  const engine = await createTestEngine({ agents: [auditor] });
  return {
    server,
    client: engine.client,
    startJob: (itemCount: number, jobOptions?: object): Promise<Job> =>
      engine.client.batch("auditor", createItems(itemCount), { batchApi: true, ...jobOptions }),
    getBatchSizes: () => server.batches.map(({ requests }) => requests.length),
    async [Symbol.asyncDispose]() {
      await engine.stop();
      server[Symbol.dispose]();
    },
  };
}

/** Moves the clock of the job's open batches past the default deadline. */
export async function expireBatches(job: Job): Promise<void> {
  const { pendingChildren } = (await temporalClient.workflow.getHandle(job.id).describe()).raw;
  for (const { workflowId, workflowTypeName } of pendingChildren ?? []) {
    if (workflowTypeName === workflowTypes.modelBatch)
      await temporalClient.workflow.getHandle(workflowId!).signal(signals.advanceTime, 25 * 3_600_000);
  }
}

export const createInputs = (count: number): string[] => Array.from({ length: count }, (_, index) => `item-${index}`);
export const createItems = (count: number) => createInputs(count).map((input) => ({ input }));

/** Waits for the job to end, and returns each item's output, or else its error code or status, in item order. */
export const readOutputs = async (job: Job): Promise<unknown[]> =>
  (await Array.fromAsync(job.results()))
    .sort((a, b) => a.index - b.index)
    .map(({ output, error, status }) => output ?? error?.code ?? status);
