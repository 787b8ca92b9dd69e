import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { formatCount, formatDollars, formatNumber } from "../../../protocol/format.js";
import { RelativeTime } from "../components/badges.js";
import { ContentBlocks, JsonValue, TruncatedText } from "../components/json-viewer.js";
import { Loading, Notice } from "../components/loading-states.js";
import { OUTCOME_LABELS, ResolutionDetails } from "../in-doubt/resolution.js";
import type { RunTimeline, TimelineItem, TimelineTurn } from "../lib/run-timeline.js";
import { useRunTimeline } from "../lib/use-run-timeline.js";
import { Calls, type DisplayOptions } from "./calls.js";

interface Props {
  timeline: RunTimeline;
  /** Ends at the turn that made this call, and shows only a few steps before it. */
  untilCallId?: string;
  /** Whether this is a sub-agent's conversation, rendered inside its parent's. */
  nested?: boolean;
  /** Requests the older events that `timeline` omits. */
  onLoadEarlier?: () => void;
}

/** Renders the first message and the latest steps. A button reveals the steps between them. */
export function Conversation({ timeline, untilCallId, nested, onLoadEarlier }: Props): VNode {
  const [visibleCount, setVisibleCount] = useState(untilCallId || nested ? 5 : 40);
  const lastIndex = untilCallId
    ? timeline.items.findLastIndex((item) => item.kind === "turn" && hasCall(item, untilCallId))
    : -1;
  const end = lastIndex < 0 ? timeline.items.length : lastIndex + 1;
  const pinnedCount = timeline.includesStart ? 1 : 0;
  const start = Math.max(pinnedCount, end - visibleCount);
  const showEarlier = (): void => {
    if (!timeline.includesStart) onLoadEarlier?.();
    setVisibleCount(visibleCount * 4);
  };
  const renderStep = (item: TimelineItem, index: number): VNode => (
    <li key={index} class={`step ${item.kind}`}>
      <Step item={item} brief={!!untilCallId} renderSubAgent={nested ? undefined : renderSubAgent} />
    </li>
  );
  return (
    <ol class="conversation">
      {timeline.items.slice(0, pinnedCount).map(renderStep)}
      {(timeline.includesStart ? start > 1 : timeline.eventCount > 0) && (
        <li class="step note" key="earlier">
          <button type="button" class="link" onClick={showEarlier}>
            {timeline.includesStart ? formatCount(start - 1, "earlier step") : "Earlier steps"}
          </button>
        </li>
      )}
      {timeline.items.slice(start, end).map((item, offset) => renderStep(item, start + offset))}
      {!untilCallId && timeline.streamingText && (
        <li class="step turn" key="streaming">
          <p class="text streaming">{timeline.streamingText}</p>
        </li>
      )}
      {!untilCallId && timeline.retrying && (
        <li class="step note" key="retrying">
          <Notice tone="warning">
            The model call failed on attempt {timeline.retrying.attempt} and will be tried again.{" "}
            {timeline.retrying.message}
          </Notice>
        </li>
      )}
    </ol>
  );
}

const hasCall = (turn: TimelineTurn, id: string): boolean => turn.calls.some((call) => call.id === id);

const renderSubAgent = (runId: string): VNode => <SubAgentConversation runId={runId} />;

function SubAgentConversation({ runId }: { runId: string }): VNode {
  const { timeline } = useRunTimeline(runId);
  return timeline.items.length > 0 ? <Conversation timeline={timeline} nested /> : <Loading />;
}

function Step({ item, ...display }: DisplayOptions & { item: TimelineItem }): VNode {
  if (item.kind === "turn") return <TurnView turn={item} {...display} />;
  if (item.kind === "resolution") {
    return (
      <div>
        <b>
          An earlier call of <code>{item.tool}</code> was in doubt. {OUTCOME_LABELS[item.resolution.outcome]}.
        </b>
        <ResolutionDetails resolution={item.resolution} />
      </div>
    );
  }
  if (item.kind === "note") {
    const detail = item.detail && <TruncatedText text={item.detail} />;
    return item.isError ? (
      <Notice tone="error">
        <b>{item.text}</b>
        <p>{detail}</p>
      </Notice>
    ) : (
      <>
        <header>
          <b>{item.text}</b> <RelativeTime at={item.at} />
        </header>
        <small>{detail}</small>
      </>
    );
  }
  return (
    <>
      <header>
        <b>{item.kind === "message" ? item.sender : "Output"}</b> <RelativeTime at={item.at} />
      </header>
      <div class="message-body">
        {item.kind === "message" ? <ContentBlocks content={item.content} /> : <JsonValue value={item.value} />}
      </div>
    </>
  );
}

function TurnView({ turn: { response, calls }, ...display }: DisplayOptions & { turn: TimelineTurn }): VNode {
  return (
    <>
      {response && !display.brief && (
        <header>
          <b>Turn {formatNumber(response.turn)}</b>
          <span>
            {response.model} · {formatNumber(response.usage.inputTokens)} in ·{" "}
            {formatNumber(response.usage.outputTokens)} out
            {response.usage.usd !== undefined && ` · ${formatDollars(response.usage.usd)}`}
          </span>
        </header>
      )}
      {response?.reasoning && (
        <details class="reasoning">
          <summary>Reasoning</summary>
          <TruncatedText text={response.reasoning} />
        </details>
      )}
      {response?.text && (
        <p>
          <TruncatedText text={response.text} />
        </p>
      )}
      {calls.length > 0 && <Calls calls={calls} {...display} />}
    </>
  );
}
