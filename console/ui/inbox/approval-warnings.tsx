import type { VNode } from "preact";
import type { Approval } from "../../../protocol/approval.js";
import { getEvidenceChanges } from "../../../protocol/approval-view.js";
import type { Json } from "../../../protocol/content.js";
import { formatLimitCharge } from "../../../protocol/format-rules.js";
import { TruncatedText } from "../components/json-viewer.js";
import { Notice } from "../components/loading-states.js";
import { escapeInvisibleCharacters } from "../lib/format.js";

/** As JSON, so that a change of type or of whitespace is visible. */
const ChangedValue = ({ value }: { value?: Json }): VNode =>
  value === undefined ? <em>not set</em> : <TruncatedText text={JSON.stringify(value)} />;

/** What changed in a request's evidence, and the limit that it would exceed. */
export function ApprovalWarnings({ approval }: { approval: Approval }): VNode {
  const changes = getEvidenceChanges(approval);
  return (
    <>
      {changes.length > 0 && (
        <Notice tone="error">
          <b>The evidence has changed</b> since the previous request.
          <dl class="evidence-changes">
            {changes.map(({ path, before, after }) => (
              <div key={path}>
                <dt>{escapeInvisibleCharacters(path) || "Evidence"}</dt>
                <dd>
                  <small>Was</small>
                  <del>
                    <ChangedValue value={before} />
                  </del>
                  <small>Now</small>
                  <ins>
                    <ChangedValue value={after} />
                  </ins>
                </dd>
              </div>
            ))}
          </dl>
        </Notice>
      )}
      {approval.limit && (
        <Notice tone="warning">
          <b>Over a limit.</b> It needs {escapeInvisibleCharacters(formatLimitCharge(approval.limit))}.
        </Notice>
      )}
    </>
  );
}
