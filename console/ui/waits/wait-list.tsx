// Shows what a call waits for, and how its waits ended.

import { Fragment, type VNode } from "preact";
import { formatCount } from "../../../protocol/format.js";
import type { SuspendedCall } from "../../../protocol/wait.js";
import { RelativeTime } from "../components/badges.js";
import { JsonValue } from "../components/json-viewer.js";
import { RunLink } from "../components/run-link.js";
import type { TimelineWait } from "../lib/call-waits.js";
import { escapeInvisibleCharacters, formatDateTime } from "../lib/format.js";

const EventKey = ({ name }: { name: string }): VNode => <code>{escapeInvisibleCharacters(name)}</code>;

/** Completes a sentence that ends in "waits" or "waited". */
export const WaitTarget = ({ wait: { type, keys, until, holder } }: { wait: Partial<SuspendedCall> }): VNode => (
  <>
    {type === "answer" && " for an answer"}
    {keys?.map((key, index) => (
      <Fragment key={key}>
        {index > 0 ? " or " : type === "key" ? " for the key " : " for event "}
        <EventKey name={key} />
      </Fragment>
    ))}
    {holder && (
      <>
        , held by <RunLink runId={holder.runId} />
      </>
    )}
    {until && (
      <>
        {" until "}
        <time dateTime={until}>{formatDateTime(until)}</time>
      </>
    )}
  </>
);

const DEADLINE_OUTCOMES = ["elapsed", "timeout"];

export function WaitList({ waits }: { waits: TimelineWait[] }): VNode {
  const omittedCount = (waits[0]?.serial ?? 1) - 1;
  return (
    <ul class="call-section waits">
      {omittedCount > 0 && (
        <li>
          <small>{formatCount(omittedCount, "earlier wait")}</small>
        </li>
      )}
      {waits.map((wait) => (
        <li key={wait.serial}>
          {wait.end ? "Waited" : "Waits"}
          {/* After an early end, "waited until" the deadline would be false. */}
          <WaitTarget
            wait={!wait.end || DEADLINE_OUTCOMES.includes(wait.end.outcome.type) ? wait : { ...wait, until: undefined }}
          />
          {wait.end && <WaitOutcome {...wait.end} />}
        </li>
      ))}
    </ul>
  );
}

const OUTCOME_LABELS = {
  event: "Received",
  elapsed: "Elapsed",
  timeout: "Timed out",
  interrupted: "Interrupted by a message",
  answer: "Answered by",
  declined: "Declined by",
  stopped: "Stopped with the run",
};

const WaitOutcome = ({ at, outcome }: NonNullable<TimelineWait["end"]>): VNode => (
  <>
    {" · "}
    <b>{OUTCOME_LABELS[outcome.type]}</b> {outcome.type === "event" && <EventKey name={outcome.key} />}
    {"user" in outcome && escapeInvisibleCharacters(outcome.user.id)}{" "}
    <small>
      <RelativeTime at={at} />
    </small>
    {outcome.type === "event" && outcome.data !== null && (
      <div>
        <JsonValue value={outcome.data} />
      </div>
    )}
    {outcome.type === "answer" && (
      <div>
        <JsonValue value={outcome.answer} />
      </div>
    )}
  </>
);
