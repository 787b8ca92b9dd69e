// Drives the run workflow in the SDK's VM with no server, delivering random sets of results in the same activation.
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { defaultPayloadConverter, msToTs, TypedSearchAttributes } from "@temporalio/common";
import proto from "@temporalio/proto";
import { parseWorkflowCode } from "@temporalio/worker/lib/worker";
import { ReusableVMWorkflowCreator } from "@temporalio/worker/lib/workflow/reusable-vm";
import {
  createActivityResults,
  createChildOutcome,
  createRandom,
  createRunInput,
  createSignal,
  type Random,
} from "./format-1-results.js";

const MAX_ACTIVATIONS = 90;
const SDK_FLAGS = [1, 2, 3, 4, 5, 6];
const { WorkflowActivation } = proto.coresdk.workflow_activation;

const encodePayload = (value: unknown) => defaultPayloadConverter.toPayload(value);
const decodeAll = (payloads?: any[]): any[] =>
  (payloads ?? []).map((item) => defaultPayloadConverter.fromPayload(item));

/** What replay compares (`type`, `seq`, `name`), and the decoded arguments. */
export interface Command {
  type: string;
  seq?: number;
  name?: string;
  args: any[];
}

export async function createSimulator(bundlePath: string) {
  const bundle = parseWorkflowCode(readFileSync(bundlePath, "utf8"), bundlePath);
  const creator = await ReusableVMWorkflowCreator.create(bundle, undefined as any, new Set());
  return {
    /** The commands of each activation of one run, through continue-as-new and retries. */
    async simulateRun(seed: number): Promise<Command[][]> {
      const random = createRandom(seed);
      const getResult = createActivityResults(random);
      const activations: Command[][] = [];
      for (let input = createRunInput(random); input && activations.length < MAX_ACTIVATIONS;) {
        await simulateExecution(creator, random, getResult, input, activations);
        input = getSuccessorInput(input, activations.at(-1)!.at(-1));
      }
      return activations;
    },
    [Symbol.asyncDispose]: () => creator.destroy(),
  };
}

function getSuccessorInput(input: any, last?: Command) {
  if (last?.type === "continueAsNewWorkflowExecution") return last.args[0];
  if (last?.type !== "failWorkflowExecution") return undefined;
  const state = { ...last.args[0].state, paused: false, endWatched: false };
  return { ...input, budget: { turns: 100 }, resumes: { execution: "previous", reason: "retry", state } };
}

function toCommand(raw: any): Command {
  const [type, body] = Object.entries<any>(raw).find(([key, value]) => value && !/metadata|markers/i.test(key))!;
  const payloads = body.arguments ?? body.args ?? body.input ?? body.failure?.applicationFailureInfo?.details?.payloads;
  const args = decodeAll(payloads ?? (body.result && [body.result]));
  return { type, seq: body.seq, name: body.activityType ?? body.signalName ?? body.workflowType, args };
}

async function simulateExecution(creator, random: Random, getResult, input: any, activations: Command[][]) {
  let now = Date.UTC(2027, 0);
  const runId = `execution-${activations.length}`;
  const workflow = await creator.createWorkflow({
    info: {
      workflowId: "run",
      runId,
      workflowType: "perdureRun",
      taskQueue: "perdure",
      namespace: "default",
      searchAttributes: {},
      typedSearchAttributes: new TypedSearchAttributes(),
      unsafe: { isReplaying: true, isReplayingHistoryEvents: true },
    },
    randomnessSeed: [1, 2, 3, 4],
    now,
  });
  const server = createServer(random, getResult);
  let jobs: object[] = [{ initializeWorkflow: { workflowType: "perdureRun", arguments: [encodePayload(input)] } }];
  try {
    for (let historyLength = 3; activations.length < MAX_ACTIVATIONS; historyLength += 3) {
      const activation = { runId, jobs, historyLength, isReplaying: true, availableInternalFlags: SDK_FLAGS };
      const completion = await workflow.activate(WorkflowActivation.create({ ...activation, timestamp: msToTs(now) }));
      if (completion.failed) throw new Error(completion.failed.failure.message);
      const commands: Command[] = (completion.successful.commands ?? []).map(toCommand);
      activations.push(commands);
      if (commands.some(({ type }) => /^(complete|fail|cancel|continueAsNew)WorkflowExecution$/.test(type))) return;
      for (const command of commands) server.acceptCommand(command);
      now += random.pick([0, 10, 2000]);
      jobs = server.takeJobs();
    }
  } finally {
    await workflow.dispose();
  }
}

/** Holds what the workflow waits for, each as a function that creates the job that resolves it. */
function createServer(random: Random, getResult) {
  const { chance, pick } = random;
  const pending = new Map<string, () => object>();
  const run = { approvalIds: [] as string[], childKeys: [] as string[] };
  const cancelledActivities = new Set<number>();
  let isCancelled = false;

  function resolveActivity({ seq, name, args }: Command) {
    const wrap = (cause: object) => ({ failure: { activityFailureInfo: { activityType: { name } }, cause } });
    if (cancelledActivities.has(seq!) && chance(0.5)) return { cancelled: wrap({ canceledFailureInfo: {} }) };
    if (!name!.startsWith("callTool") || chance(0.8))
      return { completed: { result: encodePayload(getResult(name, args)) } };
    if (chance(0.8)) return { failed: wrap({ timeoutFailureInfo: { timeoutType: 4 } }) };
    return { failed: wrap({ message: "Failed to parse activity args for activity", applicationFailureInfo: {} }) };
  }

  function resolveChild() {
    if (chance(0.6)) return { completed: { result: encodePayload(createChildOutcome("run.completed")) } };
    const outcome = createChildOutcome("run.failed", pick(["model_error", "model_error", "tool_error"]));
    const cause = { applicationFailureInfo: { details: { payloads: [encodePayload(outcome)] } } };
    const info = { namespace: "default", workflowType: { name: "perdureRun" }, workflowExecution: {} };
    return { failed: { failure: { childWorkflowExecutionFailureInfo: info, cause } } };
  }

  function acceptCommand(command: Command) {
    const { type, seq, name, args } = command;
    if (name === "record") run.approvalIds.push(...args[1].flatMap((entry) => entry.approval?.id ?? []));
    if (type.startsWith("schedule"))
      pending.set(`activity ${seq}`, () => ({ resolveActivity: { seq, result: resolveActivity(command) } }));
    if (type === "requestCancelActivity") cancelledActivities.add(seq!);
    if (type === "startTimer") pending.set(`timer ${seq}`, () => ({ fireTimer: { seq } }));
    if (type === "cancelTimer") pending.delete(`timer ${seq}`);
    if (type === "requestCancelExternalWorkflowExecution")
      pending.set(`cancel ${seq}`, () => ({ resolveRequestCancelExternalWorkflow: { seq } }));
    if (type === "signalExternalWorkflowExecution") {
      pending.set(`signal ${seq}`, () => ({ resolveSignalExternalWorkflow: { seq } }));
      if (name === "report" && !args[0].idle)
        pending.set(`permit ${seq}`, () => toSignalJob(["permit", { serial: args[0].serial }]));
    }
    if (type === "startChildWorkflowExecution") {
      pending.set(`start ${seq}`, () => {
        if (name === "perdureRun") {
          run.childKeys.push(args[0].parent.key);
          pending.set(`child ${seq}`, () => ({ resolveChildWorkflowExecution: { seq, result: resolveChild() } }));
        }
        return { resolveChildWorkflowExecutionStart: { seq, succeeded: { runId: "child" } } };
      });
    }
  }

  function takeJobs(): object[] {
    const keys = [...pending.keys()].filter(() => chance(0.6));
    const resolutions = keys
      .map((key) => ({ key, order: random.next() }))
      .sort((a, b) => a.order - b.order)
      .map(({ key }) => {
        const job = pending.get(key)!();
        pending.delete(key);
        return job;
      });
    const signals: object[] = [];
    while (chance(0.3) || signals.length + resolutions.length === 0)
      signals.push(toSignalJob(createSignal(random, run)));
    if (!isCancelled && chance(0.005)) {
      isCancelled = true;
      resolutions.push({ cancelWorkflow: {} });
    }
    // The SDK's core puts signals first.
    const jobs = [...signals, ...resolutions];
    return [...jobs.filter((job) => "signalWorkflow" in job), ...jobs.filter((job) => !("signalWorkflow" in job))];
  }

  return { acceptCommand, takeJobs };
}

const toSignalJob = ([signalName, ...args]: any[]) => ({
  signalWorkflow: { signalName, input: args.map(encodePayload) },
});

/** One line for each activation: what replay compares, and the calls that each command belongs to. */
export const formatTrace = (activations: Command[][]): string[] =>
  activations.map((commands) =>
    commands
      .map(({ type, seq, name, args }) => {
        const callIds = [args[1]].flat().flatMap((item) => item?.call?.id ?? item?.callId ?? []);
        return [type, seq, name, ...callIds].filter(Boolean).join(" ");
      })
      .join(", "),
  );

export const hashTrace = (activations: Command[][]): string =>
  hash("sha256", formatTrace(activations).join("\n")).slice(0, 12);
