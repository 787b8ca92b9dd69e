// The waits of one tool call. Only the latest are kept, because a tool can poll thousands of times.
import type { WaitEnd, WaitSummary } from "../../../protocol/wait.js";

/** It has no `WaitSummary` fields if it began before the loaded events. */
export interface TimelineWait extends Partial<WaitSummary> {
  /** 1 for the first wait among the loaded events. */
  serial: number;
  /** `stopped` if the call or its run ended first. */
  end?: { at: string; outcome: WaitEnd | { type: "stopped" } };
}

const KEPT_WAIT_COUNT = 5;

export const appendWait = (waits: TimelineWait[], wait?: WaitSummary): TimelineWait[] =>
  [...waits, { ...wait, serial: (waits.at(-1)?.serial ?? 0) + 1 }].slice(-KEPT_WAIT_COUNT);

export const findOpenWait = (waits: TimelineWait[]): TimelineWait | undefined => waits.findLast(({ end }) => !end);

export function endOpenWait(waits: TimelineWait[], at: string, outcome?: WaitEnd): void {
  const wait = findOpenWait(waits);
  if (wait) wait.end = { at, outcome: outcome ?? { type: "stopped" } };
}
