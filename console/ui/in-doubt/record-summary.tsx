import type { VNode } from "preact";
import { TruncatedText } from "../components/json-viewer.js";
import { buildHref } from "../lib/route.js";
import type { TimelineInDoubtRecord } from "../lib/run-timeline.js";
import { OUTCOME_LABELS, ResolutionDetails, useInDoubtCall } from "./resolution.js";

/** The state of an in-doubt record, shown under its call in a run's timeline. */
export function RecordSummary({ record }: { record: TimelineInDoubtRecord }): VNode {
  const stored = useInDoubtCall(record.id).data?.resolution;
  // A worker's late result replaces any other resolution, and either source may have it first.
  const resolution = record.resolution?.by === "worker" ? record.resolution : (stored ?? record.resolution);
  if (resolution) {
    return (
      <div class="call-section">
        <b>Was in doubt. {OUTCOME_LABELS[resolution.outcome]}.</b>
        <ResolutionDetails resolution={resolution} />
      </div>
    );
  }
  return (
    <div class="call-section pending-decision">
      <p>
        <b class="in-doubt-label">In doubt: it may have taken effect.</b> <TruncatedText text={record.reason ?? ""} />
      </p>
      <a class="button primary" href={buildHref("inbox", record.id)}>
        Resolve
      </a>
    </div>
  );
}
