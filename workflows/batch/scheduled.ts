import { condition, defineSignal, setHandler, startChild, uuid4, workflowInfo } from "@temporalio/workflow";
import type { Report } from "../../protocol/run.js";
import { getFirstOccurrence, type ScheduledWork } from "../../protocol/schedule.js";
import { buildSearchAttributes, signals, workflowTypes } from "../../protocol/stored-names.js";
import { toTimestamp } from "../../protocol/time.js";

/** A schedule's action. It ends once its run or job ends or is idle, so a pending approval never blocks the next start. */
export async function perdureScheduled(work: ScheduledWork): Promise<void> {
  let isFinished = false;
  const markFinished = (): void => {
    isFinished = true;
  };
  setHandler(defineSignal<[Report]>(signals.report), (report) => (report.idle ? markFinished() : undefined));
  const [type, input] = "run" in work ? [workflowTypes.run, work.run] : [workflowTypes.job, work.job];
  startChild(type, {
    workflowId: createChildId(work),
    workflowIdReusePolicy: "REJECT_DUPLICATE",
    args: [{ ...input, parent: { id: workflowInfo().workflowId, key: work.scheduleId } }],
    typedSearchAttributes: buildSearchAttributes(input.agent, work.scheduleId),
    parentClosePolicy: "ABANDON",
  })
    .then((child) => child.result())
    .then(markFinished, markFinished);
  await condition(() => isFinished);
}

/** In zones west of UTC, Temporal starts twice at a local time that repeats when DST ends. Both starts get the same id. */
function createChildId(work: ScheduledWork): string {
  const scheduled = workflowInfo().typedSearchAttributes.get({ name: "TemporalScheduledStartTime", type: "DATETIME" });
  const due = getFirstOccurrence(work, scheduled?.getTime() ?? Date.now());
  // A start that is not on a whole minute was triggered manually.
  const tag = work.once && due % 60_000 === 0 ? work.once.tag : uuid4().slice(0, 6);
  return `${work.scheduleId}-${toTimestamp(due).replace(/[-:]|\.\d+/g, "")}-${tag}`;
}
