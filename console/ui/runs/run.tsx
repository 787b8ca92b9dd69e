import type { RunDescription } from "perdure/client";
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { formatCount, formatElapsed } from "../../../protocol/format.js";
import { ActionButton, RetryButton } from "../components/action-button.js";
import { RelativeTime, Stat, StatusBadge, UsageStats } from "../components/badges.js";
import { getFormText } from "../components/dialog.js";
import { Await, ErrorNotice, Loading, Notice } from "../components/loading-states.js";
import { PageHeader } from "../components/page-header.js";
import { RunLink } from "../components/run-link.js";
import { showToast } from "../components/toast.js";
import { encodePath, fetchJson, refreshData, sendJson } from "../lib/api.js";
import { useConsoleStatus } from "../lib/console-status.js";
import { useAction, useData } from "../lib/hooks.js";
import { buildHref } from "../lib/route.js";
import { useRunTimeline } from "../lib/use-run-timeline.js";
import { CompensateButton, CompensationSummary } from "../rules/compensation.js";
import { OpenWaits } from "../waits/open-waits.js";
import { Conversation } from "./conversation.js";

export function RunView({ id }: { id: string }): VNode {
  const details = useData<RunDescription>(encodePath`runs/${id}`);
  const [recent, setRecent] = useState(true);
  const { timeline, connection } = useRunTimeline(id, { epoch: details.data?.endedAt, recent });
  const operator = useConsoleStatus()?.operator;
  const scrollArea = useRef<HTMLDivElement>(null);
  const isScrolledToEnd = useRef(true);

  // Refetch the status and usage as soon as the event stream shows that the run has ended.
  useEffect(() => {
    if (connection === "ended" && details.data && !details.data.endedAt) refreshData();
  }, [connection]);
  useLayoutEffect(() => {
    if (isScrolledToEnd.current) scrollArea.current?.scrollTo({ top: scrollArea.current.scrollHeight });
  }, [timeline.eventCount, details.data === undefined, details.data?.compensation?.status]);

  return (
    <Await {...details}>
      {(run) => (
        <div class="run">
          <div class="page">
            <RunHeader run={run} />
          </div>
          <div
            class="scroll-area"
            ref={scrollArea}
            onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
              isScrolledToEnd.current = scrollHeight - scrollTop - clientHeight < 60;
            }}
          >
            <div class="page">
              {connection === "connecting" && <Loading />}
              <Conversation timeline={timeline} onLoadEarlier={() => setRecent(false)} />
              {run.compensation && <CompensationSummary runId={id} compensation={run.compensation} />}
              {connection === "lost" && <Notice tone="warning">The connection was lost. Reconnecting…</Notice>}
            </div>
          </div>
          {!run.endedAt && !run.compensatedRunId && operator && <SteerForm id={id} />}
        </div>
      )}
    </Await>
  );
}

function RunHeader({ run }: { run: RunDescription }): VNode {
  const { id, status, startedAt, endedAt, parentId, approvals, inDoubtCalls, compensation, compensatedRunId } = run;
  const getCommandPath = (command: string): string => encodePath`runs/${id}/${command}`;
  return (
    <>
      <PageHeader view="runs" id={id} title={run.agent} status={status}>
        {status === "paused" && (
          <ActionButton label="Resume" icon="play" path={getCommandPath("resume")} successMessage="Resuming" />
        )}
        {!endedAt && status !== "paused" && (
          <ActionButton label="Pause" icon="pause" path={getCommandPath("pause")} successMessage="Pausing" />
        )}
        {!endedAt && (
          <ActionButton
            label="Cancel run"
            icon="cross"
            path={getCommandPath("cancel")}
            successMessage="Cancelling"
            danger
          >
            <p>
              Its open requests and waits are cancelled. A write that is in flight finishes first, and nothing is
              undone.
            </p>
          </ActionButton>
        )}
        {status === "failed" && !compensation && !compensatedRunId && (
          <RetryButton label="Retry" path={getCommandPath("retry")}>
            The run resumes from its last step. Nothing that it has finished runs again.
          </RetryButton>
        )}
        <CompensateButton run={run} />
      </PageHeader>
      <dl class="stats">
        <Stat label="Started">
          <RelativeTime at={startedAt} />
        </Stat>
        {endedAt && <Stat label="Took">{formatElapsed(Date.parse(endedAt) - Date.parse(startedAt))}</Stat>}
        {compensation && (
          <Stat label="Compensation">
            <StatusBadge status={compensation.status} />
          </Stat>
        )}
        {compensatedRunId ? (
          <Stat label="Undoes">
            <RunLink runId={compensatedRunId} />
          </Stat>
        ) : (
          <UsageStats usage={run.usage} />
        )}
        {run.key && <Stat label="Key">{run.key}</Stat>}
        {run.user && <Stat label="For">{run.user.id}</Stat>}
        {run.sessionId && <Stat label="Session">{run.sessionId}</Stat>}
        {parentId && <ParentStat id={parentId} />}
        {approvals[0] && (
          <Stat label="Open requests">
            <a href={buildHref("inbox", approvals[0].id, { q: id })}>Review {approvals.length}</a>
          </Stat>
        )}
      </dl>
      <OpenWaits waits={run.waits} />
      {inDoubtCalls[0] && (
        <Notice tone="error">
          <b>{formatCount(inDoubtCalls.length, "call")} in doubt</b> may or may not have taken effect.{" "}
          <a href={buildHref("inbox", inDoubtCalls[0].id, { q: id })}>Resolve in the inbox</a>
        </Notice>
      )}
    </>
  );
}

/** A run's parent is a batch, another run, or a custom workflow, which has no page. */
function ParentStat({ id }: { id: string }): VNode {
  const view = useViewForId(id);
  return <Stat label="Part of">{view ? <a href={buildHref(view, id)}>{id}</a> : id}</Stat>;
}

function useViewForId(id: string): "runs" | "batches" | undefined {
  const [view, setView] = useState<"runs" | "batches">();
  useEffect(() => {
    const lookups = (["runs", "batches"] as const).map((view) => fetchJson(encodePath`${view}/${id}`).then(() => view));
    Promise.any(lookups).then(setView, () => setView(undefined));
  }, [id]);
  return view;
}

function SteerForm({ id }: { id: string }): VNode {
  const { isPending, error, runAction } = useAction();
  const submitForm = (form: HTMLFormElement): Promise<void> =>
    runAction(async () => {
      await sendJson(encodePath`runs/${id}/steer`, { text: getFormText(new FormData(form), "text") });
      form.reset();
      showToast("Sent. The agent reads it at its next turn.");
    });
  return (
    <form
      class="steer-form page"
      onSubmit={(event) => {
        event.preventDefault();
        void submitForm(event.currentTarget);
      }}
    >
      <ErrorNotice error={error} />
      <input name="text" aria-label="Steer" placeholder="Steer the agent…" autocomplete="off" required />
      <button type="submit" class="primary" disabled={isPending}>
        Send
      </button>
    </form>
  );
}
