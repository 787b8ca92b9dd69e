import type { RunEvent } from "../../protocol/events.js";
import { formatCount } from "../../protocol/format.js";
import { joinWithSeparator } from "../format.js";
import type { TimelineEntry } from "./format-event.js";
import { WaitHistory } from "./wait-history.js";

/** Omits the timeline entries of a call's repeated waits, except for the outcome of its last one. */
export class PollCollapser {
  private readonly calls = new Map<string, { history: WaitHistory; lastOutcome?: TimelineEntry }>();

  /** Returns the entries to render in place of `entry`, which is the entry for `event`. */
  selectEntries(event: RunEvent, callKey: string, entry: TimelineEntry | undefined): TimelineEntry[] {
    const entries = entry ? [entry] : [];
    if (event.type === "tool.suspended") {
      const { history } = this.calls.get(callKey) ?? { history: new WaitHistory() };
      this.calls.set(callKey, { history });
      history.addWait(event.wait);
      if (history.isLatestShown) return entries;
      const text = "keeps waiting; --full shows every wait";
      return history.hiddenCount === 1 ? [{ mark: "…", style: "yellow", title: event.name, text }] : [];
    }
    const call = this.calls.get(callKey);
    if (!call) return entries;
    if (event.type === "tool.resumed" && !call.history.isLatestShown) {
      call.lastOutcome = entry;
      return [];
    }
    if (event.type !== "tool.completed" || !entry) return entries;
    this.calls.delete(callKey);
    const { waitCount } = call.history;
    const annotation = joinWithSeparator(entry.annotation, waitCount > 1 && formatCount(waitCount, "wait"));
    return [...(call.lastOutcome ? [call.lastOutcome] : []), { ...entry, annotation }];
  }
}
