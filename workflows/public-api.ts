// `perdure/workflow`: the API for custom Temporal workflows.
import { ApplicationFailure, CancelledFailure, patched, uuid4, workflowInfo } from "@temporalio/workflow";
// biome-ignore lint/style/noRestrictedImports: only a type
import type { Tool } from "../agent/tool.js";
import { type Budget, toStoredBudget, type Usage } from "../protocol/budget.js";
import type { User } from "../protocol/content.js";
import { getErrorMessage } from "../protocol/errors.js";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import { toActor, toId, toInput } from "../protocol/input.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { QUESTION_OPTIONS, type QuestionOptions, toQuestion } from "../protocol/question.js";
import type { OptionsParameter, RequiredContext } from "../protocol/required-context.js";
import { DEFAULT_TASK_QUEUE, QUESTION_AGENT, type RunInput, type RunOutcome } from "../protocol/run.js";
import { patches } from "../protocol/stored-names.js";
import type { AnswerOutcome } from "../protocol/wait.js";
import { createShortId, fitsWorkflowId } from "../protocol/workflow-id.js";
import { startChildRun, waitForChildOutcome } from "./children.js";

interface ChildOptions {
  /** The child run's id. */
  id?: string;
  /** The task queue of Perdure's workers. `"perdure"` by default. */
  taskQueue?: string;
  user?: User;
}

export type InvokeOptions<Context = unknown> = ChildOptions &
  RequiredContext<Context> & { context?: Context; budget?: Budget };

export interface AskOptions<Answer extends string> extends ChildOptions, QuestionOptions<Answer> {
  /** Resolve with an `AnswerOutcome`, which also tells who answered or declined, and their note. */
  details?: boolean;
}

const CHILD_OPTIONS = { id: true, taskQueue: true, user: true } as const;
const INVOKE_OPTIONS = listOptionNames<InvokeOptions>({ ...CHILD_OPTIONS, context: true, budget: true });
const ASK_OPTIONS = listOptionNames<AskOptions<string>>({
  ...CHILD_OPTIONS,
  ...QUESTION_OPTIONS,
  details: true,
});

type Target = { kind: "agent" | "tool" };
type InputOf<T> = T extends Tool<infer Args, unknown, never, never> ? Args : unknown;
type ContextOf<T> = [T] extends [{ "~context"?: (context: infer Context) => void }] ? Context : unknown;
type ResultOf<T> =
  T extends Tool<unknown, infer Result, never, never>
    ? VoidAsNull<Result>
    : T extends { kind: "agent"; "~output"?: infer Output }
      ? { output: Output; usage: Usage }
      : unknown;
// biome-ignore lint/suspicious/noConfusingVoidType: the result of a tool with no return statement
type VoidAsNull<T> = T extends undefined | void ? null : T;

/**
 * Runs a tool or an agent as a child run, with its own id, events and approvals. If that run fails, this throws an
 * `ApplicationFailure` whose `type` is the run's error code.
 */
export async function invoke<T extends Target = Target>(
  name: string,
  input: InputOf<T>,
  ...[typedOptions]: OptionsParameter<InvokeOptions<ContextOf<T>>, ContextOf<T>>
): Promise<ResultOf<T>> {
  const options: InvokeOptions = typedOptions ?? {};
  const { context, budget } = options;
  const { output, usage } = await runChild(name, options, () => {
    assertKnownOptions(options, INVOKE_OPTIONS, "invoke()");
    // A workflow cannot see whether its worker has `storage`, so it allows what `storage` would.
    return { invoked: true, input: toInput(input, true), ...toActor({ context }), budget: toStoredBudget(budget) };
  });
  // Only an agent takes turns.
  return (usage.turns > 0 ? { output, usage } : output) as ResultOf<T>;
}

/** Puts a question in the inbox. Resolves with the answer, or with `undefined` if it is denied or expires. */
export function ask<const Answer extends string = string>(
  text: string,
  options?: AskOptions<Answer> & { details?: false },
): Promise<Answer | undefined>;
/** Puts a question in the inbox. Resolves with how it ended, and with who answered or declined. */
export function ask<const Answer extends string = string>(
  text: string,
  options: AskOptions<Answer> & { details: true },
): Promise<AnswerOutcome<Answer>>;
export async function ask(text: string, options: AskOptions<string> = {}): Promise<unknown> {
  const { output } = await runChild(QUESTION_AGENT, options, () => {
    assertKnownOptions(options, ASK_OPTIONS, "ask()");
    return { question: { ...toQuestion(text, options), details: options.details || undefined } };
  });
  return output ?? undefined;
}

function createChildId(agent: string): string {
  const [prefix, uuid] = [`${workflowInfo().workflowId}.${agent}`, uuid4()];
  const id = `${prefix}-${uuid.slice(-12)}`;
  return !fitsWorkflowId(id) && patched(patches.shortIds) ? createShortId(prefix, uuid) : id;
}

async function runChild(
  agent: string,
  { id, user, taskQueue = DEFAULT_TASK_QUEUE }: ChildOptions,
  createInput: () => Partial<RunInput>,
): Promise<RunOutcome["events"][0] & { type: "run.completed" }> {
  let input: RunInput;
  try {
    if (id !== undefined) toId(id, "A run's id");
    input = { v: FORMAT_VERSION, agent: toId(agent, "The name to invoke"), ...toActor({ user }), ...createInput() };
  } catch (error) {
    // Any other error type would fail the workflow task, which Temporal retries forever.
    throw ApplicationFailure.nonRetryable(getErrorMessage(error), "invalid");
  }
  const runId = id ?? createChildId(agent);
  const [entry] = (
    await waitForChildOutcome(startChildRun(runId, input, { taskQueue, parentClosePolicy: "REQUEST_CANCEL" }))
  ).events;
  if (entry.type === "run.completed") return entry;
  if (entry.type === "run.cancelled") throw new CancelledFailure(`Run "${runId}" was cancelled.`);
  throw ApplicationFailure.nonRetryable(entry.error.message, entry.error.code, { runId });
}
