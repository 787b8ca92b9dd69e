import type { Compensation, RunDescription } from "perdure/client";
import type { VNode } from "preact";
import type { CompensatedCall } from "../../../protocol/compensation.js";
import { COMPENSATION_REASONS, NOT_UNDONE_REASONS } from "../../../protocol/format-rules.js";
import { ActionButton } from "../components/action-button.js";
import { StatusBadge } from "../components/badges.js";
import { Icon } from "../components/icon.js";
import { TruncatedText } from "../components/json-viewer.js";
import { Notice } from "../components/loading-states.js";
import { RunLink } from "../components/run-link.js";
import { encodePath } from "../lib/api.js";
import { escapeInvisibleCharacters } from "../lib/format.js";
import { buildHref } from "../lib/route.js";

/** Starts an ended run's compensation, or continues one that has stopped. */
export function CompensateButton({ run }: { run: RunDescription }): VNode | null {
  const status = run.compensatedRunId ? run.status : run.compensation?.status;
  if (!run.endedAt || (status && status !== "failed" && status !== "cancelled")) return null;
  return (
    <ActionButton
      label={status ? "Continue compensation" : "Compensate"}
      icon="undo"
      path={encodePath`runs/${run.id}/compensate`}
      successMessage="Compensating"
      danger
    >
      <p>
        {status
          ? "The compensation continues where it stopped. Nothing is undone twice."
          : "The run's successful calls are undone, newest first, including its sub-agents'. A call whose tool has no compensate stays as it is. The run can then no longer be retried."}
      </p>
    </ActionButton>
  );
}

/** What the compensation of run `runId` has and has not undone. */
export function CompensationSummary({ runId, compensation }: { runId: string; compensation: Compensation }): VNode {
  const { status, reason, user, undone, notUndone, error } = compensation;
  const renderCall = (call: CompensatedCall, notUndoneReason?: keyof typeof NOT_UNDONE_REASONS): VNode => (
    <li key={`${call.runId}/${call.callId}`}>
      <span class={`dot ${notUndoneReason ? TONE_BY_REASON[notUndoneReason] : "success"}`}>
        <Icon name={notUndoneReason === "failed" ? "cross" : notUndoneReason ? "dash" : "undo"} />
      </span>
      <div>
        <code>{escapeInvisibleCharacters(call.tool)}</code> <b>{notUndoneReason ? "Not undone" : "Undone"}</b>
        {notUndoneReason && `: ${NOT_UNDONE_REASONS[notUndoneReason]}`}
        <small>
          {call.callId}
          {call.runId !== runId && (
            <>
              {" of "}
              <RunLink runId={call.runId} />
            </>
          )}
        </small>
      </div>
    </li>
  );
  return (
    <section class="card compensation" aria-label="Compensation">
      <header>
        <h2>Compensation</h2>
        <StatusBadge status={status} />
        <a href={buildHref("runs", compensation.runId)}>Open its run</a>
        <small>
          Started {COMPENSATION_REASONS[reason]}
          {user && ` · ${escapeInvisibleCharacters(user.id)}`}
        </small>
      </header>
      {status === "waiting" && <Notice tone="warning">It waits for an in-doubt call to be resolved.</Notice>}
      {undone.length + notUndone.length > 0 ? (
        <ul class="votes">
          {undone.map((call) => renderCall(call))}
          {notUndone.map((call) => renderCall(call, call.reason))}
        </ul>
      ) : (
        status === "completed" && <p>There was nothing to undo.</p>
      )}
      {error && (
        <Notice tone="error">
          <TruncatedText text={error.message} />
        </Notice>
      )}
    </section>
  );
}

const TONE_BY_REASON = { unsupported: "warning", failed: "error", pending: "neutral" };
