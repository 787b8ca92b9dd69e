import { type Entry, extractText, type Heartbeat, type LiveBody } from "../protocol/events.js";
import type { RunInput } from "../protocol/run.js";
import { toTimestamp } from "../protocol/time.js";
import { describeExecution } from "../store/runs.js";
import type { Store } from "../store/store.js";

/** Turns heartbeats into live events. A heartbeat counts only when the journal, as read so far, is waiting for it. */
export class HeartbeatEvents {
  private stream = false;
  /** The current turn, and the text emitted for it. */
  private turn = 1;
  private emitted?: { attempt?: number; text: string };
  /** By offset, the segments of one attempt's response that follow a gap. */
  private buffered = { attempt: undefined as number | undefined, segments: new Map<number, string>() };
  private retries = 0;
  private readonly subscribedAt = toTimestamp();
  /** The serial of the last progress emitted, for each call in flight. */
  private readonly calls = new Map<string, number>();

  constructor(
    private readonly store: Store,
    private readonly runId: string,
    /** A subscriber that resumed from a cursor may hold partial text, so it gets `text.reset` first. */
    private readonly subscriber?: "new" | "resumed",
  ) {}

  setRunInput({ stream, resumes }: RunInput): void {
    this.stream = stream === true;
    this.turn = (resumes?.state.turn ?? 0) + 1;
  }

  /** Follows the journal. At the end of a streamed turn, returns the text that no heartbeat carried. */
  applyEntry(entry: Entry, at: string): LiveBody[] {
    if (entry.type === "tool.started") this.calls.set(entry.callId, 0);
    if (entry.type === "tool.completed") this.calls.delete(entry.callId);
    if (entry.type === "answer.failed" || entry.type === "run.failed" || entry.type === "run.cancelled") {
      // A partial response is not part of the conversation.
      const reset = [...this.emitText("")];
      Object.assign(this, { emitted: undefined, retries: 0 });
      return reset;
    }
    if (entry.type !== "model.completed") return [];
    const wasSubscribed = this.subscriber === "resumed" || (this.subscriber === "new" && at >= this.subscribedAt);
    const isStreamed = this.emitted !== undefined || (this.stream && wasSubscribed);
    const remainder = isStreamed ? [...this.emitText(extractText(entry.parts), this.emitted?.attempt)] : [];
    Object.assign(this, { turn: entry.turn + 1, emitted: undefined, retries: 0 });
    return remainder;
  }

  /** Polls while an activity is in flight, until `nextPage` of the journal arrives. */
  async *pollUntil(nextPage: Promise<unknown>): AsyncGenerator<LiveBody> {
    let arrived = false;
    let endSleep = (): void => {};
    const markArrived = (): void => {
      arrived = true;
      endSleep();
    };
    nextPage.then(markArrived, markArrived);
    const interval = (this.stream ? 50 : 200) * (this.store.settings.embedded ? 1 : 4);
    while (!arrived) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        endSleep = resolve;
        timer = setTimeout(resolve, interval);
      });
      clearTimeout(timer);
      if (arrived) return;
      // The journal read reports any persistent error.
      const heartbeats = await this.readHeartbeats().catch(() => [undefined]);
      if (heartbeats.length === 0) return;
      for (const heartbeat of heartbeats) if (heartbeat) yield* this.toLiveEvents(heartbeat);
    }
  }

  private async readHeartbeats(): Promise<(Heartbeat | undefined)[]> {
    const pending = (await describeExecution(this.store, this.runId))?.pendingActivities ?? [];
    return Promise.all(
      pending.map(({ heartbeatDetails }) => this.store.codec.read<Heartbeat>(heartbeatDetails?.payloads?.[0])),
    );
  }

  private *toLiveEvents(heartbeat: Heartbeat): Generator<LiveBody> {
    const { turn, attempt, retrying, progress } = heartbeat;
    if (progress && progress.serial > (this.calls.get(progress.callId) ?? Infinity)) {
      this.calls.set(progress.callId, progress.serial);
      yield { type: "tool.progress", callId: progress.callId, data: progress.data };
    }
    if (turn !== this.turn) return;
    if (retrying && retrying.attempt !== this.retries) {
      this.retries = retrying.attempt;
      yield { type: "model.retrying", attempt: retrying.attempt, delay: retrying.delay, message: retrying.message };
    }
    yield* this.emitText(this.assembleText(heartbeat), attempt);
  }

  /** The longest prefix of the response that this heartbeat and the earlier ones give. */
  private assembleText({ attempt, earlier, offset = 0, text = "" }: Heartbeat): string {
    if (this.buffered.attempt !== attempt) this.buffered = { attempt, segments: new Map() };
    const { segments } = this.buffered;
    if (earlier) segments.set(earlier.offset, earlier.text);
    let prefix = this.emitted?.attempt === attempt ? (this.emitted?.text ?? "") : "";
    for (const [start, segment] of [...segments].sort(([a], [b]) => a - b)) {
      if (start > prefix.length) break;
      prefix += segment.slice(prefix.length - start);
      segments.delete(start);
    }
    return offset <= prefix.length ? prefix.slice(0, offset) + text : prefix;
  }

  private *emitText(text: string, attempt?: number): Generator<LiveBody> {
    const { turn, emitted } = this;
    const mayBeStale = !emitted && this.stream && this.subscriber === "resumed";
    if (text === (emitted?.text ?? "") && !mayBeStale) return;
    const isContinuation =
      emitted !== undefined && (emitted.text === "" || emitted.attempt === attempt) && text.startsWith(emitted.text);
    const added = isContinuation ? text.slice(emitted.text.length) : text;
    this.emitted = { attempt, text };
    if (!isContinuation) yield { type: "text.reset", turn };
    if (added) yield { type: "text.delta", turn, text: added };
  }
}
