import type { VNode } from "preact";
import { formatKeyRelease, formatLimitCharge } from "../../../protocol/format-rules.js";
import { TruncatedText } from "../components/json-viewer.js";
import { RunLink } from "../components/run-link.js";
import { escapeInvisibleCharacters } from "../lib/format.js";
import type { TimelineCall } from "../lib/run-timeline.js";
import { buildKeyHref } from "./keys.js";

/** A call's key and limits, and the first call if it is a duplicate. */
export function CallClaims({ call: { name, keyEvent, limitEvents, result } }: { call: TimelineCall }): VNode | null {
  if (!keyEvent && !limitEvents && !result?.duplicateOf) return null;
  return (
    <ul class="call-section waits">
      {keyEvent && (
        <li>
          {keyEvent.type === "key.claimed" ? "Claimed" : result ? "Waited for" : "Waits for"} the key{" "}
          <a href={buildKeyHref(name, keyEvent.key)}>
            <code>{escapeInvisibleCharacters(keyEvent.key)}</code>
          </a>
          {keyEvent.type === "key.waiting" && (
            <>
              , held by <RunLink runId={keyEvent.holder.runId} />
            </>
          )}
        </li>
      )}
      {keyEvent?.type === "key.claimed" && keyEvent.release && (
        <li>
          The earlier write of <RunLink runId={keyEvent.release.runId} /> was{" "}
          <TruncatedText text={formatKeyRelease(keyEvent.release)} />
        </li>
      )}
      {result?.duplicateOf && (
        <li>
          <b>Did not run:</b> it has the result of the first call, in <RunLink runId={result.duplicateOf.runId} />
        </li>
      )}
      {[...(limitEvents ?? [])].map(([id, { type, limit }]) => (
        <li key={id}>
          {type === "limit.exceeded" ? <b class="in-doubt-label">Over a limit: needs</b> : "Reserved"}{" "}
          {escapeInvisibleCharacters(formatLimitCharge(limit))}
        </li>
      ))}
    </ul>
  );
}
