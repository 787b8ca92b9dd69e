import { randomUUID } from "node:crypto";
import type { Budget, Usage } from "../protocol/budget.js";
import type { User } from "../protocol/content.js";
import { CANCELLATION, PerdureError, RunError } from "../protocol/errors.js";
import type { RunEvent } from "../protocol/events.js";
import type { InDoubtCall } from "../protocol/in-doubt-record.js";
import { toActor, toStored } from "../protocol/input.js";
import { limits } from "../protocol/limits.js";
import type { Message } from "../protocol/run.js";
import { signals } from "../protocol/stored-names.js";
import { readUnresolvedCalls } from "../store/in-doubt.js";
import { waitForRunOutcome } from "../store/journal.js";
import { isPausedInTemporal } from "../store/paused.js";
import { cancelWorkflow, signalWorkflow } from "../store/requests.js";
import { describeExecution, getRunInfo, isOpen, toRunInfo, toRunSummary } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { assertNotCompensated, type CompensateOptions, type Compensation, compensateRun } from "./compensation.js";
import { describeRun, type RunDescription } from "./describe.js";
import { type EventOptions, subscribeToRun } from "./events.js";
import { assertAcceptsMessages, assertHasModel, withRunLock } from "./message-queue.js";
import { retryRun } from "./retry.js";
import { readTranscript, type TranscriptMessage } from "./transcript.js";

export interface RunResult<Output = unknown> {
  output: Output;
  usage: Usage;
  /** Calls of the run or its sub-agents that may or may not have taken effect, and that are still unresolved. */
  inDoubtCalls: InDoubtCall[];
}

/** A handle on a run, from any process. */
export class Run<Output = unknown> {
  constructor(
    private readonly store: Store,
    readonly id: string,
  ) {}

  /** Waits for the answer, through outages. Throws a `RunError` if the run ends without one. */
  async result({ signal }: { signal?: AbortSignal } = {}): Promise<RunResult<Output>> {
    const { events, inDoubt } = await waitForRunOutcome(this.store, { id: this.id }, signal);
    const [entry] = events;
    if (entry.type === "run.completed")
      return {
        output: entry.output as Output,
        usage: entry.usage,
        inDoubtCalls: await readUnresolvedCalls(this.store, inDoubt),
      };
    throw new RunError(this.id, entry.type === "run.failed" ? entry.error : CANCELLATION);
  }

  describe(): Promise<RunDescription<Output>> {
    return describeRun(this.store, this.id) as Promise<RunDescription<Output>>;
  }

  /** Stored events, then live ones, until the run ends. */
  events(options: EventOptions = {}): AsyncIterable<RunEvent> {
    return this.store.iterateWithSignal(options.signal, subscribeToRun(this.store, this.id, options));
  }

  /** The whole conversation so far, including compacted messages. */
  transcript(): Promise<TranscriptMessage[]> {
    return readTranscript(this.store, this.id);
  }

  /** Sends a message that the model reads at its next turn. Throws if the run has no model, or is being cancelled. */
  async steer(text: string, { user }: { user?: User } = {}): Promise<void> {
    if (typeof text !== "string" || !text.trim()) throw new PerdureError("invalid", "A message needs some text.");
    toStored(text, "The message", limits.steer);
    const message: Message = { id: randomUUID(), content: text, steer: true, actor: user && toActor({ user }) };
    await withRunLock(this.id, async () => {
      const description = await describeExecution(this.store, this.id);
      await assertHasModel(this.store, toRunInfo(description, this.id));
      await assertAcceptsMessages(this.store, description);
      await this.sendSignal(signals.message, message, "it takes no more messages");
    });
  }

  /** Nothing new starts until `resume()`. Votes are still recorded, and requests still expire. */
  async pause(): Promise<void> {
    await getRunInfo(this.store, this.id);
    return this.sendSignal(signals.pause, true, "it cannot be paused");
  }

  async resume(): Promise<void> {
    if (isPausedInTemporal(await getRunInfo(this.store, this.id))) {
      const fix = "Unpause it there, with `temporal workflow unpause`.";
      throw new PerdureError("conflict", `Run "${this.id}" is paused in Temporal. ${fix}`);
    }
    return this.sendSignal(signals.pause, false, "it cannot be resumed");
  }

  /** Asks the run to stop. It first waits for the outcome of any write in flight. Has no effect on an ended run. */
  async cancel(): Promise<void> {
    if (isOpen(await getRunInfo(this.store, this.id))) await cancelWorkflow(this.store, this.id);
  }

  /** Resumes a failed run from its last step. `result()` then waits for the new outcome. */
  async retry({ budget }: { budget?: Budget } = {}): Promise<void> {
    await assertNotCompensated(this.store, this.id);
    return retryRun(this.store, this.id, budget);
  }

  /** Undoes an ended run's successful calls, newest first. Throws a `RunError` at a failure; call it again to continue. */
  compensate(options: CompensateOptions = {}): Promise<Compensation> {
    return compensateRun(this.store, this.id, options);
  }

  private async sendSignal(name: string, payload: unknown, consequence: string): Promise<void> {
    if (await signalWorkflow(this.store, this.id, name, payload)) return;
    const { status } = toRunSummary(await getRunInfo(this.store, this.id));
    throw new PerdureError("conflict", `Run "${this.id}" has ended (${status}), so ${consequence}.`);
  }
}
