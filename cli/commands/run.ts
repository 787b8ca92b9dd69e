import type { Client, RunSummary, StartOptions } from "../../client/index.js";
import type { Content } from "../../protocol/content.js";
import type { Failure } from "../../protocol/errors.js";
import type { Priority } from "../../protocol/priority.js";
import { type AppDefinitions, assertAppFileExists, loadAppDefinitions, selectAgent } from "../app.js";
import { warnIfNoWorker, withClient, withExistingDataClient, withServerPrestarted } from "../connection.js";
import { createInterruptSignal, createUsageError, exitCodes } from "../exit.js";
import { createInProcessWorker, shutDownWorker } from "../in-process-worker.js";
import { readRunInput } from "../input.js";
import { printStderr } from "../output.js";
import { type BudgetFlags, parseBudget, readActor, type UserFlags } from "../parse-flags.js";
import { formatCommandLine } from "../suggested-commands.js";
import { type WatchFlags, watchRun } from "../watch.js";

interface RunFlags extends WatchFlags, UserFlags, BudgetFlags {
  agent?: string;
  id?: string;
  key?: string;
  context?: string;
  file?: string[];
  stream?: boolean;
  priority?: Priority;
  worker: boolean;
}

/** A new run's input and options, or the id of a run to resume. */
type RunRequest = { input: Content; options: StartOptions } | string;

export async function runAgent(path: string, text: string | undefined, flags: RunFlags): Promise<number> {
  assertAppFileExists(path);
  const request = await parseRunRequest(text, flags);
  if (typeof request === "string") {
    const definitions = await loadAppDefinitions(path);
    return withExistingDataClient(flags, async (client) => {
      const resumedRun = await client.run(request).describe();
      return runToCompletion(client, { path, definitions, resumedRun, startRun: async () => request }, flags);
    });
  }
  return withServerPrestarted(flags, async () => {
    const definitions = await loadAppDefinitions(path);
    const agent = selectAgent(definitions, flags.agent);
    if (flags.worker) await import("../../worker/temporal-worker.js");
    return withClient(flags, (client) => {
      const startRun = async (): Promise<string> =>
        (await client.start(agent as never, request.input, request.options)).id;
      return runToCompletion(client, { path, definitions, startRun }, flags);
    });
  });
}

/** Validates the arguments before the app is loaded or a server is started. */
async function parseRunRequest(text: string | undefined, flags: RunFlags): Promise<RunRequest> {
  const { id, stream = process.stdout.isTTY && !flags.json } = flags;
  const input = await readRunInput(text, flags.file);
  const options = { ...(await readActor(flags)), budget: parseBudget(flags), key: flags.key, priority: flags.priority };
  if (input !== undefined) return { input, options: { ...options, id, stream } };
  if (id === undefined) throw createUsageError("Pass the agent's input, or the --id of a run to resume.");
  if (Object.values(options).some((option) => option !== undefined))
    throw createUsageError(
      "A resumed run keeps its original key, user, context, priority and budget. To raise its budget, use `perdure retry`.",
    );
  return id;
}

interface RunTarget {
  path: string;
  definitions: AppDefinitions;
  resumedRun?: RunSummary;
  startRun(): Promise<string>;
}

async function runToCompletion(
  client: Client,
  { path, definitions, resumedRun, startRun }: RunTarget,
  flags: RunFlags,
): Promise<number> {
  const stopSignal = createInterruptSignal();
  const worker = flags.worker ? await createInProcessWorker(client, definitions, flags, resumedRun) : undefined;
  try {
    if (stopSignal.aborted) return exitCodes.interrupted;
    const workerResult = worker?.run();
    const id = await startRun();
    if (!worker) await warnIfNoWorker(client, flags);
    const watchResult = watchRun(client, id, flags, { stopSignal, allowPrompt: true });
    // Race the worker, so that its failure rejects instead of hanging.
    const exitCode = await Promise.race([watchResult, workerResult?.then(() => watchResult) ?? watchResult]);
    if (exitCode === undefined) printNextSteps({ id }, path, flags);
    const failedRun = exitCode === exitCodes.failed ? await client.run(id).describe() : undefined;
    // Neither a compensation nor the run that it undoes can be retried.
    if (failedRun && !failedRun.compensation && !failedRun.compensatedRunId) printNextSteps(failedRun, path, flags);
    return exitCode ?? exitCodes.interrupted;
  } finally {
    await shutDownWorker(worker);
  }
}

function printNextSteps({ id, error }: { id: string; error?: Failure }, path: string, flags: RunFlags): void {
  const printCommands = (heading: string, ...commands: string[]): void =>
    printStderr([`\n${heading}:`, ...commands].join("\n  "));
  const resumeCommand = formatCommandLine(flags, "run", path, { id });
  const budgetHint = "With a higher --max-turns, --max-tokens, --max-usd or --max-time";
  const precondition = error?.code === "budget_exceeded" ? budgetHint : "Once the cause is fixed";
  if (error)
    printCommands(
      `${precondition}, to resume from the last step`,
      formatCommandLine(flags, "retry", id),
      resumeCommand,
    );
  else printCommands("The run is saved. To resume or cancel it", resumeCommand, formatCommandLine(flags, "cancel", id));
}
