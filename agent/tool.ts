import type { z } from "zod";
import { type Attachment, isObject } from "../protocol/content.js";
import type { Stored } from "../protocol/json.js";
import type { ApprovalPolicy } from "../protocol/policy.js";
import type { Duration } from "../protocol/time.js";
import type { Effect, InDoubtOptions } from "../protocol/tool-call.js";
import type { WaitOutcome } from "../protocol/wait.js";
import type { Awaitable, CompensationContext, Requirements, ToolContext } from "./context.js";
import type { ToolRateLimit } from "./rate-limit.js";
import type { Wait } from "./wait.js";

/** `true`, a policy, or a function that picks one from the arguments. */
export type ApprovalRule<Args, Deps = unknown, Context = unknown> =
  | boolean
  | ApprovalPolicy
  | ((args: Args, ctx: ToolContext<Deps, Context>) => Awaitable<boolean | ApprovalPolicy | undefined>);

/** Computes a key from a call's arguments. A number counts as its text. */
export type KeyFunction<Args, Deps = unknown, Context = unknown> = (
  args: Args,
  ctx: ToolContext<Deps, Context>,
) => Awaitable<string | number>;

/** A cap on the sum of calls' amounts, across all runs and all tools that use its `name`. */
export interface Limit<Args = unknown, Deps = unknown, Context = unknown> {
  name: string;
  /** Each key has its own sum. Without it there is one sum. */
  key?: KeyFunction<Args, Deps, Context>;
  /** 1 by default, which counts calls. */
  amount?: (args: Args, ctx: ToolContext<Deps, Context>) => Awaitable<number>;
  max: number;
  /** The length of the sliding window. */
  period: Duration;
  /** Who may let a call exceed `max`. Without it such a call is blocked. */
  approval?: boolean | Omit<ApprovalPolicy, "evidence">;
}

export interface RetryOptions {
  /** The maximum number of attempts, including the first. */
  attempts: number;
  /** The delay before the second attempt. It doubles after each one. 1 s by default. */
  delay?: Duration;
  maxDelay?: Duration;
}

/** What `verify` found in the other system. `undefined` means that it cannot tell. */
export type Verification = { outcome: "applied"; result?: unknown } | { outcome: "not_applied" } | undefined;

type WaitStateOf<Result> = Result extends Wait<infer State> ? State : never;

export interface ToolOptions<Input extends z.ZodType, Result, Deps, Context, Resumed = unknown> {
  name: string;
  description: string;
  /** A zod object schema. */
  input: Input;
  run: (args: z.output<Input>, ctx: ToolContext<Deps, Context>) => Result;
  /** Turns the outcome of a wait that `run` returned into a result or another wait. It must be safe to repeat. */
  resume?: (
    args: z.output<Input>,
    outcome: WaitOutcome<WaitStateOf<Awaited<Result>>>,
    ctx: ToolContext<Deps, Context>,
  ) => Resumed;
  /** Whether a call may be repeated after a failure. `"write"`, the default, never is. */
  effect?: Effect;
  /** The limit for each attempt. 5 minutes by default. */
  timeout?: Duration;
  retry?: RetryOptions;
  /** Calls wait for their turn, across all workers. The wait does not count against `timeout`. */
  rateLimit?: ToolRateLimit;
  approval?: ApprovalRule<z.output<Input>, Deps, Context>;
  /** Looks up whether an in-doubt call took effect, before any person is asked. It must change nothing. */
  verify?: (args: z.output<Input>, ctx: ToolContext<Deps, Context>) => Awaitable<Verification>;
  inDoubt?: InDoubtOptions;
  /** The write happens once for each key, across all runs. `ctx.idempotencyKey` is derived from it. */
  key?: KeyFunction<z.output<Input>, Deps, Context>;
  /** How long a key stays used. 400 days by default. */
  keyTtl?: Duration;
  limits?: Limit<z.output<Input>, Deps, Context>[];
  /** Undoes a successful call, for `run.compensate()` and `compensateOn`. `result` is as it was stored. */
  compensate?: (
    args: z.output<Input>,
    result: NoInfer<InvokeResult<FinalResult<Awaited<Result>, Awaited<Resumed>>>>,
    ctx: CompensationContext<Deps, Context>,
  ) => unknown;
  /** Pass `import.meta.url` to run the body on a pool of threads. It then has no `ctx.deps`. */
  thread?: string;
}

export interface Tool<Args = never, Result = unknown, Deps = unknown, Context = unknown>
  extends Requirements<Deps, Context> {
  readonly kind: "tool";
  readonly name: string;
  readonly options: ToolOptions<z.ZodType, unknown, unknown, unknown>;
  /** For type inference only. */
  readonly "~args"?: Args;
  readonly "~result"?: Result;
}

export type AnyTool = Tool<unknown, unknown, never, never>;

/** The type that `invoke` returns for a tool that returns `Result`. */
type InvokeResult<Result> = Stored<Result extends ToolResult<infer Content> ? Content : Result>;

/** What a call finally returns. `Resumed` is `never` without `resume`, and a wait then yields its outcome. */
type FinalResult<Result, Resumed> =
  Result extends Wait<infer State> ? ([Resumed] extends [never] ? WaitOutcome<State> : Exclude<Resumed, Wait>) : Result;

/** Declares a tool. */
export function tool<Input extends z.ZodType<object>, Result, Deps = unknown, Context = unknown, Resumed = never>(
  options: ToolOptions<Input, Result, Deps, Context, Resumed>,
): Tool<z.input<Input>, InvokeResult<FinalResult<Awaited<Result>, Awaited<Resumed>>>, NoInfer<Deps>, NoInfer<Context>> {
  const untypedOptions = options as unknown as AnyTool["options"];
  if (options.thread) getThreadTools().set(`${options.thread}#${options.name}`, untypedOptions);
  return { kind: "tool", name: options.name, options: untypedOptions };
}

/** The registry in which a pool thread finds a tool after importing its module, so the tool need not be exported. */
export function getThreadTools(): Map<string, AnyTool["options"]> {
  const globals = globalThis as { [key: symbol]: Map<string, AnyTool["options"]> | undefined };
  const key = Symbol.for("perdure.threadTools");
  globals[key] ??= new Map();
  return globals[key];
}

export interface ToolResult<Content = unknown> {
  readonly kind: "perdure.toolResult";
  /** For the model: text, JSON, or an array of text and `image()` blocks. */
  content: Content;
  /** For user interfaces: stored with the run, and never sent to a provider. */
  ui?: unknown;
  isError?: boolean;
}

/** A result with separate channels for the model and for the user interface. */
export const toolResult = <Content extends string | (string | Attachment)[] | unknown>(
  result: Omit<ToolResult<Content>, "kind">,
): ToolResult<Content> => ({ ...result, kind: "perdure.toolResult" });

export const isToolResult = (value: unknown): value is ToolResult =>
  isObject(value) && value.kind === "perdure.toolResult";
