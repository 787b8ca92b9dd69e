import type { VNode } from "preact";
import {
  type CallOutcome,
  CONTRADICTION_ADVICE,
  type InDoubtCall,
  type Resolution,
} from "../../../protocol/in-doubt-record.js";
import { RelativeTime } from "../components/badges.js";
import { JsonValue, TruncatedText } from "../components/json-viewer.js";
import { encodePath } from "../lib/api.js";
import { escapeInvisibleCharacters, humanizeIdentifier } from "../lib/format.js";
import { type LoadState, useData } from "../lib/hooks.js";

export const OUTCOME_LABELS: Record<CallOutcome, string> = {
  applied: "It took effect",
  not_applied: "It did not take effect",
};

const RESOLVER_LABELS = { verify: "the tool's verify function", worker: "the worker that ran it", person: "a person" };

export const getInDoubtCallTitle = ({ tool }: InDoubtCall): string =>
  escapeInvisibleCharacters(humanizeIdentifier(tool));

/** Polls an in-doubt call until it is resolved. Its run's events lack a resolution that came after the run ended. */
export const useInDoubtCall = (id: string): LoadState<InDoubtCall> =>
  useData<InDoubtCall>(encodePath`in-doubt-calls/${id}`, { isFinal: (call) => call.resolution !== undefined });

/** Who resolved a call and when, with their note and the call's result. */
export const ResolutionDetails = ({
  resolution: { outcome, by, user, at, note, result, contradicts },
}: {
  resolution: Resolution;
}): VNode => (
  <>
    <p>
      Resolved by {user?.id ?? RESOLVER_LABELS[by]} <RelativeTime at={at} />.
    </p>
    {contradicts && (
      <p>
        <b>
          This contradicts {contradicts.user?.id ?? RESOLVER_LABELS[contradicts.by]}, who had recorded:{" "}
          {OUTCOME_LABELS[contradicts.outcome]}. {CONTRADICTION_ADVICE[outcome]}
        </b>
      </p>
    )}
    {(note || result !== undefined) && (
      <dl class="fields">
        {note && (
          <div>
            <dt>Note</dt>
            <dd>
              <TruncatedText text={note} />
            </dd>
          </div>
        )}
        {result !== undefined && (
          <div>
            <dt>Result</dt>
            <dd>
              <JsonValue value={result} />
            </dd>
          </div>
        )}
      </dl>
    )}
  </>
);
