import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { WorkflowExecutionAlreadyStartedError } from "@temporalio/client";
import { LRUCache } from "lru-cache";
import type { Budget } from "../protocol/budget.js";
import { toContent, type User } from "../protocol/content.js";
import { CANCELLATION, PerdureError, RunError } from "../protocol/errors.js";
import type { RunEvent } from "../protocol/events.js";
import { FORMAT_VERSION } from "../protocol/format-version.js";
import { toActor, toId, toInput } from "../protocol/input.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { type Priority, toPriority, toTemporalPriority } from "../protocol/priority.js";
import type { RequiredContext } from "../protocol/required-context.js";
import type { AgentRef, Message, RunInput } from "../protocol/run.js";
import { buildSearchAttributes, signals, workflowTypes } from "../protocol/stored-names.js";
import { getBackoffDelay } from "../protocol/time.js";
import type { HistoryPosition } from "../store/history.js";
import { readRunInDoubtCalls } from "../store/in-doubt.js";
import { type JournalPage, readJournal, readJournalFrom } from "../store/journal.js";
import { signalWorkflow } from "../store/requests.js";
import { describeExecution, getExecutionInfo, toRunSummary } from "../store/runs.js";
import { publishWorkflowStart } from "../store/start-workflow.js";
import type { Store } from "../store/store.js";
import { resolveWorkflowId, toWorkflowId } from "../store/workflow-id.js";
import { type EventOptions, subscribeToRun } from "./events.js";
import { assertAcceptsMessages, withRunLock } from "./message-queue.js";
import type { RunResult } from "./run.js";
import { getAgentName, resolveBudget } from "./start.js";
import { readTranscript, type TranscriptMessage } from "./transcript.js";

export type SessionOptions<Context = unknown> = RequiredContext<Context> & {
  user?: User;
  context?: Context;
  /** For each answer. The session keeps the one that it was started with, as it does `stream` and `priority`. */
  budget?: Budget;
  stream?: boolean;
  priority?: Priority;
};

export interface Reply<Output = unknown> {
  /** The message's id. */
  id: string;
  /** Waits for the answer to this message. Throws a `RunError` if it fails. */
  result(options?: { signal?: AbortSignal }): Promise<RunResult<Output>>;
}

const SESSION_OPTIONS = listOptionNames<SessionOptions>({
  user: true,
  context: true,
  budget: true,
  stream: true,
  priority: true,
});

/** How far each execution has been read, so that waiting for an answer does not read the whole session again. */
const readPositions = new LRUCache<string, HistoryPosition>({ max: 10_000 });

/** A run that stays open between answers. */
export class Session<Output = unknown> {
  private readonly fullRunId: string;
  private resolvedRunId?: string;
  private readonly runInput: RunInput;

  constructor(
    private readonly store: Store,
    agent: AgentRef | string,
    readonly id: string,
    options: SessionOptions,
  ) {
    assertKnownOptions(options, SESSION_OPTIONS, "session()");
    const name = getAgentName(agent);
    const budget = options.budget && resolveBudget(agent, options.budget);
    this.fullRunId = `session.${name}.${id}`;
    this.runInput = {
      v: FORMAT_VERSION,
      agent: name,
      sessionId: id,
      ...toActor(options),
      budget,
      stream: options.stream,
      priority: toPriority(options.priority),
    };
  }

  /** Pass it to `client.run()` to describe, pause, steer or cancel the session. */
  get runId(): string {
    return this.resolvedRunId ?? toWorkflowId(this.fullRunId);
  }

  /** Resolves once the message is stored. One whose `id` has been sent before is ignored, and gets the first answer. */
  async send(input: unknown, { id = randomUUID() }: { id?: string } = {}): Promise<Reply<Output>> {
    const { store, runInput } = this;
    const content = toContent(toInput(input, store.codec.hasStorage, "The message"));
    const message: Message = {
      id: toId(id, "A message's id"),
      content,
      actor: { user: runInput.user, context: runInput.context },
    };
    const position = readPositions.get(this.runId);
    const execution = await withRunLock(toWorkflowId(this.fullRunId), () => this.signalWithStart(message));
    const from = position?.execution === execution ? position : { id: this.runId, execution };
    return { id, result: ({ signal } = {}) => this.store.withSignal(signal, () => this.waitForAnswer(id, from)) };
  }

  /** Stored events, then live ones, until the session is closed. Before its first message, this waits for one. */
  events(options: EventOptions = {}): AsyncIterable<RunEvent> {
    return this.store.iterateWithSignal(options.signal, this.subscribe(options));
  }

  private async *subscribe(options: EventOptions): AsyncGenerator<RunEvent> {
    try {
      await this.resolveRunId();
    } catch (error) {
      if (options.signal?.aborted) return;
      throw error;
    }
    yield* subscribeToRun(this.store, this.runId, options, (signal) =>
      this.isStarted(options.follow !== false, signal),
    );
  }

  async transcript(): Promise<TranscriptMessage[]> {
    const runId = await this.resolveRunId();
    return (await getExecutionInfo(this.store, runId)) ? readTranscript(this.store, runId) : [];
  }

  /** Ends the session, once the messages already sent have their answers. */
  async close(): Promise<void> {
    await signalWorkflow(this.store, await this.resolveRunId(), signals.close);
  }

  private async resolveRunId(): Promise<string> {
    this.resolvedRunId ??= await resolveWorkflowId(this.store, this.fullRunId);
    return this.resolvedRunId;
  }

  /** Resolves with the execution that has the message. */
  private async signalWithStart(message: Message): Promise<string> {
    const { store, runInput } = this;
    const runId = await this.resolveRunId();
    const description = await describeExecution(store, runId);
    const info = description?.workflowExecutionInfo;
    await assertAcceptsMessages(store, description);
    publishWorkflowStart(store, runId);
    try {
      const { signaledRunId } = await store.temporal.workflow.signalWithStart(workflowTypes.run, {
        workflowId: runId,
        taskQueue: store.taskQueue,
        args: [runInput],
        signal: signals.message,
        signalArgs: [message],
        workflowIdReusePolicy: "REJECT_DUPLICATE",
        typedSearchAttributes: buildSearchAttributes(runInput.agent),
        priority: toTemporalPriority(runInput.priority),
      });
      return signaledRunId;
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      const fix = info && toRunSummary(info).status === "failed" ? "Retry its run, or use a new id" : "Use a new id";
      throw new PerdureError("conflict", `Session "${this.id}" has ended, so it takes no more messages. ${fix}.`);
    }
  }

  /** Temporal cannot wait for a workflow to exist, so this polls with backoff. */
  private async isStarted(wait: boolean, signal: AbortSignal): Promise<boolean> {
    const { store, runId } = this;
    for (let attempt = 1; wait; attempt++) {
      if (await store.longPollWithRetry(() => getExecutionInfo(store, runId), signal)) return true;
      await sleep(getBackoffDelay(attempt, 50, 1000), undefined, { signal });
    }
    return (await getExecutionInfo(store, runId)) !== undefined;
  }

  private async waitForAnswer(messageId: string, from: HistoryPosition): Promise<RunResult<Output>> {
    const options = { follow: true };
    const found = await this.findAnswer(messageId, readJournalFrom(this.store, from, options), true);
    if (found !== "earlier") return found;
    return (await this.findAnswer(messageId, readJournal(this.store, this.runId, options), false)) as RunResult<Output>;
  }

  private async findAnswer(
    messageId: string,
    pages: AsyncIterable<JournalPage>,
    isPartialRead: boolean,
  ): Promise<RunResult<Output> | "earlier"> {
    let failure = CANCELLATION;
    for await (const { entries, next } of pages) {
      if (next && isPartialRead) readPositions.set(this.runId, next);
      for (const { entry } of entries) {
        if (entry.type === "run.failed") failure = entry.error;
        if (!("messageId" in entry) || entry.messageId !== messageId) continue;
        if (entry.type === "_repeated" && isPartialRead) return "earlier";
        if (entry.type === "_repeated")
          throw new PerdureError(
            "not_found",
            `Message "${messageId}" was answered, but retention has deleted the answer.`,
          );
        if (entry.type === "answer.completed") {
          const inDoubtCalls = await readRunInDoubtCalls(this.store, await getExecutionInfo(this.store, this.runId));
          return { output: entry.output as Output, usage: entry.usage, inDoubtCalls };
        }
        if (entry.type === "answer.failed") throw new RunError(this.runId, entry.error);
      }
    }
    throw new RunError(this.runId, failure);
  }
}
