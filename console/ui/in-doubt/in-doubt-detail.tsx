import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { CallOutcome, InDoubtCall } from "../../../protocol/in-doubt-record.js";
import { RelativeTime, ShortcutHint } from "../components/badges.js";
import { Icon } from "../components/icon.js";
import { JsonValue, TruncatedText } from "../components/json-viewer.js";
import { LoadingOrError, Notice, RequestNotFound } from "../components/loading-states.js";
import { encodePath } from "../lib/api.js";
import { useConsoleStatus } from "../lib/console-status.js";
import { formatDateTime } from "../lib/format.js";
import { useData, useShortcuts } from "../lib/hooks.js";
import { buildHref, navigate } from "../lib/route.js";
import { getInDoubtCallTitle, OUTCOME_LABELS, ResolutionDetails } from "./resolution.js";
import { ResolveDialog } from "./resolve-dialog.js";
import { getResolveRejectionMessage } from "./resolve-eligibility.js";

interface Props {
  id: string;
  /** The inbox list's copy, shown until the call has loaded. */
  listedCall?: InDoubtCall;
  onResolved: (call: InDoubtCall) => void;
}

export function InDoubtDetail({ id, listedCall, onResolved }: Props): VNode {
  const { data: call = listedCall, error } = useData<InDoubtCall>(encodePath`in-doubt-calls/${id}`);
  if (!call) return error?.status === 404 ? <RequestNotFound /> : <LoadingOrError error={error} />;
  const { resolution } = call;
  return (
    <>
      <article class="inbox-detail">
        <header>
          <p class="meta">
            <span class="badge">{call.root ? `${call.root.agent} › ${call.agent}` : call.agent}</span>
            <span>
              Reported <RelativeTime at={call.at} />
            </span>
          </p>
          <h1>{getInDoubtCallTitle(call)}</h1>
        </header>
        {resolution ? (
          <Notice tone={resolution.contradicts ? "error" : "neutral"}>
            <b>
              {OUTCOME_LABELS[resolution.outcome]}.{!resolution.contradicts && " Nothing is left to decide."}
            </b>
            <ResolutionDetails resolution={resolution} />
          </Notice>
        ) : (
          <Notice tone="error">
            <b>This call may or may not have taken effect.</b>
            <p>
              Look for it in the system that the tool writes to, by its idempotency key, or by its arguments and time.
              Then record what you found. If that system may still be processing it, wait.
            </p>
          </Notice>
        )}
        <section class="card" aria-label="Arguments">
          <h2>
            <code>{call.tool}</code>
          </h2>
          <JsonValue value={call.args} />
        </section>
        <CallFields call={call} />
      </article>
      <ResolveActions call={call} onResolved={onResolved} />
    </>
  );
}

const CallFields = ({ call: { reason, idempotencyKey, at, runId } }: { call: InDoubtCall }): VNode => (
  <dl class="fields in-doubt-fields">
    <div>
      <dt>Reason</dt>
      <dd>
        <TruncatedText text={reason} />
      </dd>
    </div>
    <div>
      <dt>Idempotency key</dt>
      <dd>
        <code>{idempotencyKey}</code>
      </dd>
    </div>
    <div>
      <dt>Time</dt>
      <dd>{formatDateTime(at)}</dd>
    </div>
    <div>
      <dt>Run</dt>
      <dd>
        <a href={buildHref("runs", runId)}>{runId}</a>
      </dd>
    </div>
  </dl>
);

function ResolveActions({ call, onResolved }: Pick<Props, "onResolved"> & { call: InDoubtCall }): VNode {
  const [outcome, setOutcome] = useState<CallOutcome>();
  const rejectionMessage = getResolveRejectionMessage(call, useConsoleStatus());
  const createDialogOpener = (chosen: CallOutcome): (() => void) | undefined =>
    call.resolution || rejectionMessage ? undefined : () => setOutcome(chosen);
  const [openAppliedDialog, openNotAppliedDialog] = [createDialogOpener("applied"), createDialogOpener("not_applied")];
  // Not A and D, so that a user who is approving one request after another cannot resolve a call by accident.
  useShortcuts({ y: openAppliedDialog, n: openNotAppliedDialog, o: () => navigate(buildHref("runs", call.runId)) });
  return (
    <>
      {!call.resolution && (
        <footer class="actions">
          <button type="button" disabled={!openAppliedDialog} onClick={openAppliedDialog}>
            <Icon name="check" /> {OUTCOME_LABELS.applied} <ShortcutHint name="Y" />
          </button>
          <button type="button" disabled={!openNotAppliedDialog} onClick={openNotAppliedDialog}>
            <Icon name="cross" /> {OUTCOME_LABELS.not_applied} <ShortcutHint name="N" />
          </button>
          {rejectionMessage && <small>{rejectionMessage}</small>}
        </footer>
      )}
      {outcome && (
        <ResolveDialog call={call} outcome={outcome} onResolved={onResolved} onClose={() => setOutcome(undefined)} />
      )}
    </>
  );
}
