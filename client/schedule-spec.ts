// Validates a schedule's options, and converts them to Temporal's.
import { createHash } from "node:crypto";
import type { ScheduleOptions as TemporalOptions } from "@temporalio/client";
import { type Budget, toStoredBudget } from "../protocol/budget.js";
import type { User } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import { toActor, toInput } from "../protocol/input.js";
import { type BatchRef, createDeclaredJobState } from "../protocol/job.js";
import { assertKnownOptions } from "../protocol/options.js";
import type { RequiredContext } from "../protocol/required-context.js";
import type { AgentRef } from "../protocol/run.js";
import type { ScheduledWork, Work } from "../protocol/schedule.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { type Duration, toMillis } from "../protocol/time.js";
import type { Store } from "../store/store.js";
import { compileCron, toTimezone } from "./cron.js";
import { getAgentName, resolveBudget } from "./start.js";

/** What happens to a start while the previous one is running: it is dropped, runs concurrently, or is deferred. */
export type Overlap = "skip" | "allow" | "buffer";

type ScheduledRun<Context> = NoInfer<RequiredContext<Context>> & {
  agent: AgentRef<unknown, Context> | string;
  input: unknown;
  user?: User;
  context?: NoInfer<Context>;
};

export type ScheduleOptions<Context = unknown> = { overlap?: Overlap; budget?: Budget } & (
  | { cron: string /** An IANA name. UTC by default. */; timezone?: string }
  | { every: Duration }
) &
  ({ batch: BatchRef } | ScheduledRun<Context>);

/** A schedule's timing as it was given. Temporal keeps only what it compiles to. */
export interface Timing {
  cron?: string;
  timezone?: string;
  /** In milliseconds. */
  every?: number;
  overlap: Overlap;
}

export type ScheduleSpec = Pick<TemporalOptions, "spec" | "policies" | "action"> & {
  action: { args: [ScheduledWork, Timing] };
};

// After an outage the missed starts arrive together. Skipping or buffering makes one or two of them; "allow" would not.
const policies = {
  skip: { overlap: "SKIP", catchupWindow: "365 days" },
  buffer: { overlap: "BUFFER_ONE", catchupWindow: "365 days" },
  allow: { overlap: "ALLOW_ALL", catchupWindow: "10 minutes" },
} as const;

export const toOverlapPolicy = (overlap: Overlap): (typeof policies)[Overlap]["overlap"] => policies[overlap].overlap;

export async function buildScheduleSpec(store: Store, id: string, rawOptions: ScheduleOptions): Promise<ScheduleSpec> {
  const options = Object.fromEntries(
    Object.entries(rawOptions).filter(([, value]) => value !== undefined),
  ) as typeof rawOptions;
  const createUsageError = (problem: string): PerdureError =>
    new PerdureError("invalid", `Schedule "${id}" ${problem}`);
  if ("cron" in options === "every" in options) throw createUsageError("needs one of `cron` and `every`.");
  if ("batch" in options === "agent" in options) throw createUsageError("needs one of `batch` and `agent`.");
  const timingOptions = "cron" in options ? ["cron", "timezone"] : ["every"];
  const workOptions = "batch" in options ? ["batch"] : ["agent", "input", "user", "context"];
  assertKnownOptions(options, [...timingOptions, ...workOptions, "budget", "overlap"], `Schedule "${id}"`);
  const { overlap = "skip" } = options;
  if (!Object.hasOwn(policies, overlap))
    throw createUsageError(`has overlap "${overlap}". Use "skip", "allow" or "buffer".`);
  if ("batch" in options && options.batch?.kind !== "batch")
    throw createUsageError("needs a `batch` that batch() made.");

  const { spec, timing, onceIn } = "cron" in options ? await buildCronSpec(options) : buildIntervalSpec(options);
  const tag = createHash("sha256").update(store.taskQueue).digest("hex").slice(0, 6);
  const once = onceIn ? { timezone: onceIn, tag } : undefined;
  const work: ScheduledWork = { scheduleId: id, once, ...buildWork(store, id, options) };
  return {
    spec,
    policies: policies[overlap],
    action: {
      type: "startWorkflow",
      workflowType: workflowTypes.scheduled,
      taskQueue: store.taskQueue,
      args: [work, { ...timing, overlap }],
    },
  };
}

interface CompiledTiming {
  spec: ScheduleSpec["spec"];
  timing: Omit<Timing, "overlap">;
  onceIn?: string;
}

async function buildCronSpec({ cron, timezone = "UTC" }: { cron: string; timezone?: string }): Promise<CompiledTiming> {
  const zone = toTimezone(timezone);
  const { calendars, fixedHours } = await compileCron(cron, zone);
  return { spec: { calendars, timezone: zone }, timing: { cron, timezone }, onceIn: fixedHours ? zone : undefined };
}

function buildIntervalSpec(options: { every: Duration }): CompiledTiming {
  const every = toMillis(options.every, "`every`");
  if (every % 1000 === 0) return { spec: { intervals: [{ every }] }, timing: { every } };
  const fix = 'Give whole seconds, such as "30s" or "1 hour".';
  throw new PerdureError("invalid", `\`every\` is ${every} milliseconds. ${fix}`);
}

function buildWork(store: Store, schedule: string, options: ScheduleOptions): Work {
  if ("batch" in options) {
    return { job: { ...createDeclaredJobState(options.batch), budget: toStoredBudget(options.budget), schedule } };
  }
  const agent = getAgentName(options.agent);
  const input = toInput(options.input, store.codec.hasStorage);
  return {
    run: { v: FORMAT_VERSION, agent, input, budget: resolveBudget(options.agent, options.budget), ...toActor(options) },
  };
}
