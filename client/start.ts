import { createHash, randomBytes } from "node:crypto";
import { trace } from "@opentelemetry/api";
import { type Budget, formatMissingPricingMessage, type StoredBudget, toStoredBudget } from "../protocol/budget.js";
import type { User } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import { toActor, toId, toInput } from "../protocol/input.js";
import { toCanonicalJson } from "../protocol/json.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { type Priority, toPriority } from "../protocol/priority.js";
import type { RequiredContext } from "../protocol/required-context.js";
import type { AgentRef, RunInput, Trace } from "../protocol/run.js";
import { getRunKey } from "../protocol/run-key.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { readStartEvent } from "../store/history.js";
import { RunKeyLocks } from "../store/run-key-locks.js";
import { getExecutionInfo, isOpen } from "../store/runs.js";
import { startWorkflow } from "../store/start-workflow.js";
import type { Store } from "../store/store.js";

export type StartOptions<Context = unknown> = RequiredContext<Context> & {
  /** Makes starting safe to repeat. */
  id?: string;
  /** If the agent has an open run with this key, gives that run, whatever its input. */
  key?: string;
  user?: User;
  /** JSON for tools and hooks. The model never sees it. */
  context?: Context;
  budget?: Budget;
  /** Streams the model's text to subscribers. */
  stream?: boolean;
  /** Decides which call goes first when a worker or a quota is saturated. "normal" by default. */
  priority?: Priority;
};

const START_OPTIONS = listOptionNames<StartOptions>({
  id: true,
  key: true,
  user: true,
  context: true,
  budget: true,
  stream: true,
  priority: true,
});

type AnyAgentRef = AgentRef | string;

export function getAgentName(agent: AnyAgentRef): string {
  if (typeof agent === "string" || agent?.kind === "agent") {
    return toId(typeof agent === "string" ? agent : agent.name, "An agent's name");
  }
  throw new PerdureError("invalid", "Give an agent, as made by agent(), or its name.");
}

/** If `agent` is only a name, the worker validates its pricing instead. */
export function resolveBudget(agent: AnyAgentRef, budget?: Budget): StoredBudget {
  const stored = toStoredBudget(budget);
  if (stored.usd && typeof agent !== "string" && !agent.pricing) {
    throw new PerdureError("invalid", formatMissingPricingMessage(agent.name));
  }
  return stored;
}

export const generateId = (name: string): string => `${name}-${randomBytes(8).toString("hex")}`;

/** Resolves with the run's id. */
export async function startRun(
  store: Store,
  agent: AnyAgentRef,
  rawInput: unknown,
  options: StartOptions,
): Promise<string> {
  assertKnownOptions(options, START_OPTIONS, "start()");
  const name = getAgentName(agent);
  const id = options.id === undefined ? generateId(name) : toId(options.id, "A run's id");
  const input = toInput(rawInput, store.codec.hasStorage);
  const fingerprint = createHash("sha256")
    .update(toCanonicalJson([name, input]))
    .digest("base64url");
  const run: RunInput = {
    v: FORMAT_VERSION,
    agent: name,
    input,
    fingerprint,
    key: options.key === undefined ? undefined : toId(options.key, "A run's key"),
    ...toActor(options),
    budget: options.budget && resolveBudget(agent, options.budget),
    stream: options.stream || undefined,
    priority: toPriority(options.priority),
    trace: getActiveTrace(),
  };
  const key = getRunKey(run);
  if (!key) {
    if (await startWorkflow(store, workflowTypes.run, id, run)) return id;
  } else if (options.id === undefined || !(await getExecutionInfo(store, id))) {
    const { runId } = await new RunKeyLocks(store).acquire({ v: FORMAT_VERSION, key, runId: id, input: run });
    if (runId !== options.id) return runId;
  }
  await assertSameRun(store, id, run);
  return id;
}

async function assertSameRun(store: Store, id: string, { agent, key, fingerprint }: RunInput): Promise<void> {
  const existing = (await readStartEvent<RunInput>(store, { id }))?.input;
  const hasSameKey = key !== undefined && existing?.key === key && existing.agent === agent;
  if (existing?.fingerprint === fingerprint && (key === undefined || hasSameKey)) return;
  if (hasSameKey && isOpen(await getExecutionInfo(store, id))) return;
  const fix = `Nothing was started. Inspect it with client.run("${id}") or \`perdure show\`: it may have done this work.`;
  const hint = key === undefined ? " To get the open run whatever its input, start runs with `key`." : "";
  const difference = key === undefined ? "agent or input" : "agent, input or key";
  throw new PerdureError("conflict", `Run "${id}" already exists, with another ${difference}. ${fix}${hint}`);
}

function getActiveTrace(): Trace | undefined {
  const span = trace.getActiveSpan()?.spanContext();
  if (!span || !trace.isSpanContextValid(span)) return undefined;
  return { traceId: span.traceId, spanId: span.spanId, traceFlags: span.traceFlags };
}
