// Starting and listing jobs.

import { type BatchApiOptions, toBatchApiMillis } from "../protocol/batch-api.js";
import { type Budget, toStoredBudget } from "../protocol/budget.js";
import { PerdureError } from "../protocol/errors.js";
import { toId } from "../protocol/input.js";
import {
  type BatchRef,
  createDeclaredJobState,
  createJobState,
  type JobState,
  toConcurrency,
} from "../protocol/job.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { type Priority, toPriority } from "../protocol/priority.js";
import type { AgentRef } from "../protocol/run.js";
import { searchAttributes, workflowTypes } from "../protocol/stored-names.js";
import { type ExecutionStart, readStartEvent } from "../store/history.js";
import { discardItems, type Items, uploadItems } from "../store/items.js";
import { type JobSummary, summarizeJob } from "../store/jobs.js";
import { getExecutionInfo, listExecutions, quoteQueryValue } from "../store/runs.js";
import { startWorkflow } from "../store/start-workflow.js";
import type { Store } from "../store/store.js";
import { Job } from "./job.js";
import { generateId, getAgentName, resolveBudget } from "./start.js";

export interface JobOptions {
  /** Starting an id again with the same agent and items returns the existing job. */
  id?: string;
  /** The number of concurrent items. 10 by default. */
  concurrency?: number;
  /** Of the items. "low" by default. */
  priority?: Priority;
  /** Pools the items' model calls into the provider's batches, which are cheaper and slower. */
  batchApi?: boolean | BatchApiOptions;
  /** A total, for all items. */
  budget?: Budget;
}

export interface JobFilter {
  schedule?: string;
  agent?: string;
}

const JOB_OPTIONS = listOptionNames<JobOptions>({
  id: true,
  concurrency: true,
  priority: true,
  batchApi: true,
  budget: true,
});
const FILTER_OPTIONS = listOptionNames<JobFilter>({ schedule: true, agent: true });

/** Stores every item, and only then starts the job, so that a source that fails has started nothing. */
export async function startBatch<Output>(
  store: Store,
  agent: AgentRef<Output> | string,
  items: Items,
  options: JobOptions = {},
): Promise<Job<Output>> {
  const name = getAgentName(agent);
  const id = resolveJobId(name, options);
  const budget = resolveBudget(agent, options.budget);
  const concurrency = toConcurrency(options.concurrency);
  const itemPriority = toPriority(options.priority);
  const batchApiMillis = toBatchApiMillis(options.batchApi);
  const existing = await readStartEvent<JobState>(store, { id });
  const manifest = await uploadItems(store, items, existing ? undefined : id);
  const state = createJobState({ agent: name, manifest, concurrency, itemPriority, batchApiMillis, budget });
  if (!existing && (await startWorkflow(store, workflowTypes.job, id, state))) return new Job(store, id);
  const holder = existing ?? (await readStartEvent<JobState>(store, { id }));
  // Another caller has started this id during the upload.
  if (!existing && holder?.input?.manifest?.upload !== manifest.upload) await discardItems(store, manifest);
  assertSameJob(id, holder, state);
  return new Job(store, id);
}

/** Starts a declared batch now. A worker collects its items. */
export async function startDeclaredBatch<Output>(
  store: Store,
  batch: BatchRef<Output>,
  options: JobOptions = {},
): Promise<Job<Output>> {
  const id = resolveJobId(batch.name, options);
  const concurrency = options.concurrency === undefined ? undefined : toConcurrency(options.concurrency);
  const state = {
    ...createDeclaredJobState(batch),
    budget: toStoredBudget(options.budget),
    concurrency,
    itemPriority: toPriority(options.priority),
    batchApiMillis: toBatchApiMillis(options.batchApi),
  };
  if (!(await startWorkflow(store, workflowTypes.job, id, state)))
    assertSameJob(id, await readStartEvent<JobState>(store, { id }), state);
  return new Job(store, id);
}

function resolveJobId(name: string, options: JobOptions): string {
  assertKnownOptions(options, JOB_OPTIONS, "A batch");
  return options.id === undefined ? generateId(name) : toId(options.id, "The job's id");
}

function assertSameJob(id: string, start: ExecutionStart<JobState> | undefined, expected: JobState): void {
  const getIdentity = ({ batch, agent, manifest }: JobState): string => batch ?? `${agent} ${manifest?.fingerprint}`;
  const isJob = start?.type === workflowTypes.job;
  if (isJob && getIdentity(start.input) === getIdentity(expected)) return;
  const holder = isJob ? "a job with another agent or other items" : "a run";
  const fix = `Nothing was started. Inspect it with client.${isJob ? "job" : "run"}("${id}"), and submit only work that it has not done.`;
  throw new PerdureError("conflict", `The id "${id}" already belongs to ${holder}. ${fix}`);
}

/** Open jobs first, then the newest. */
export async function* listJobs(store: Store, filter: JobFilter = {}): AsyncGenerator<JobSummary> {
  assertKnownOptions(filter, FILTER_OPTIONS, "The list of jobs");
  const conditions = (["schedule", "agent"] as const).map(
    (key) => filter[key] !== undefined && `${searchAttributes[key].name} = ${quoteQueryValue(filter[key])}`,
  );
  // Visibility lists a retried job once per execution.
  const seen = new Set<string>();
  for await (const page of listExecutions(store, workflowTypes.job, conditions)) {
    for (const { execution } of page) {
      const id = execution?.workflowId ?? "";
      if (seen.has(id)) continue;
      seen.add(id);
      const info = await getExecutionInfo(store, id);
      if (info) yield await summarizeJob(store, info);
    }
  }
}
