import type { Heartbeat } from "../../protocol/events.js";
import { getJsonByteLength } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import type { HeartbeatSender } from "../heartbeat.js";

/** In JSON bytes, as is `limits.live`: escapes make one character up to six. */
const TAIL_BYTES = limits.live / 3;
const SEGMENT_BYTES = limits.live - TAIL_BYTES;

/** Longer than a worker's heartbeat throttle, so that every segment reaches the server. */
const SEGMENT_INTERVAL_MS = 1500;

/**
 * Publishes a response's text in heartbeats. One heartbeat holds only the tail of a long response, and one segment of
 * the earlier text. The segments cycle, so a subscriber that joins late can assemble all of it.
 */
export class TextStreamer implements Disposable {
  /** Differs between attempts, so that subscribers discard the previous attempt's text. */
  private readonly attempt = Date.now();
  private readonly retrying: Heartbeat["retrying"];
  private text = "";
  private tailOffset = 0;
  private earlier: Heartbeat["earlier"];
  private timer?: NodeJS.Timeout;
  private isDisposed = false;

  constructor(
    private readonly heartbeat: HeartbeatSender,
    private readonly turn: number,
  ) {
    this.retrying = heartbeat.details?.retrying;
  }

  readonly setText = (text: string): void => {
    // A provider that ignores its abort signal may still be streaming.
    if (this.isDisposed) return;
    this.text = text;
    const isLong = this.timer !== undefined || getJsonByteLength(text) > limits.live;
    if (isLong) this.tailOffset = text.length - fitToBytes(TAIL_BYTES, (length) => text.slice(-length)).length;
    if (isLong && !this.timer) {
      this.timer = setInterval(() => this.sendNextSegment(), SEGMENT_INTERVAL_MS);
      this.sendNextSegment();
    } else this.sendHeartbeat();
  };

  [Symbol.dispose](): void {
    this.isDisposed = true;
    clearInterval(this.timer);
  }

  private sendNextSegment(): void {
    const end = this.earlier ? this.earlier.offset + this.earlier.text.length : 0;
    const offset = end < this.tailOffset ? end : 0;
    const segment = fitToBytes(SEGMENT_BYTES, (length) => this.text.slice(offset, offset + length));
    // A subscriber may emit up to the end of a segment, which therefore must not split a surrogate pair.
    this.earlier = { offset, text: segment.replace(/[\ud800-\udbff]$/, "") };
    this.sendHeartbeat();
  }

  private sendHeartbeat(): void {
    const { turn, attempt, retrying, earlier, tailOffset: offset } = this;
    this.heartbeat.sendDetails({ turn, attempt, retrying, earlier, offset, text: this.text.slice(offset) });
  }
}

/** A slice whose JSON has at most `maxBytes`, and is not much shorter unless the text is. */
function fitToBytes(maxBytes: number, getSlice: (length: number) => string): string {
  for (let length = maxBytes; ; length = Math.floor(length * 0.8)) {
    const slice = getSlice(length);
    if (getJsonByteLength(slice) <= maxBytes) return slice;
  }
}
