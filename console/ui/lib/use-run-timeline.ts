import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { closingTypes, type RunEvent } from "../../../protocol/events.js";
import { buildApiUrl, encodePath, toQueryString } from "./api.js";
import { RunTimeline } from "./run-timeline.js";

export type ConnectionState = "connecting" | "live" | "lost" | "ended";

interface TimelineOptions {
  /** When this value changes, as it does on a retry, a stream that has ended is reopened. */
  epoch?: unknown;
  /** Skips the older events of a long run. */
  recent?: boolean;
}

/** Subscribes to a run's events, and re-renders as its timeline changes. */
export function useRunTimeline(
  runId: string,
  { epoch, recent = false }: TimelineOptions = {},
): { timeline: RunTimeline; connection: ConnectionState } {
  const [, rerender] = useState({});
  const subscription = useMemo(() => new EventSubscription(runId, recent, () => rerender({})), [runId, recent]);
  useLayoutEffect(() => {
    // Browsers limit connections per origin, so a hidden tab closes its stream.
    const syncWithVisibility = (): void => (document.hidden ? subscription.close() : subscription.open());
    subscription.open();
    addEventListener("visibilitychange", syncWithVisibility);
    return () => {
      removeEventListener("visibilitychange", syncWithVisibility);
      subscription.close();
    };
  }, [subscription]);
  useLayoutEffect(() => {
    if (subscription.connection === "ended") subscription.open();
  }, [epoch]);
  return subscription;
}

class EventSubscription {
  readonly timeline = new RunTimeline();
  connection: ConnectionState = "connecting";
  private source?: EventSource;
  private cursor = "";
  /** Whether the last event ended the run, in which case the server closes the stream. */
  private hasRunEnded = false;
  private reconnectTimer?: number;
  private renderTimer?: number;

  constructor(
    private readonly runId: string,
    private readonly recent: boolean,
    private readonly render: () => void,
  ) {}

  open(): void {
    this.close();
    const source = new EventSource(
      buildApiUrl(encodePath`runs/${this.runId}/events`) +
        toQueryString({ after: this.cursor, recent: this.recent ? "true" : undefined }),
    );
    this.source = source;
    source.onopen = () => {
      this.timeline.clearLiveState();
      this.scheduleRender("live");
    };
    source.onmessage = ({ data, lastEventId }) => {
      this.cursor = lastEventId || this.cursor;
      const event: RunEvent = JSON.parse(data);
      this.hasRunEnded = closingTypes.includes(event.type);
      this.timeline.applyEvent(event);
      this.scheduleRender("live");
    };
    source.onerror = () => {
      if (this.hasRunEnded) source.close();
      // EventSource reconnects after a network error, but not after an HTTP error status from a proxy.
      else if (source.readyState === EventSource.CLOSED)
        this.reconnectTimer = window.setTimeout(() => this.open(), 2000);
      this.scheduleRender(this.hasRunEnded ? "ended" : "lost");
    };
  }

  close(): void {
    clearTimeout(this.reconnectTimer);
    this.source?.close();
  }

  /** Renders once per burst of events, and less often for a long timeline. */
  private scheduleRender(connection: ConnectionState): void {
    this.connection = connection;
    this.renderTimer ??= window.setTimeout(
      () => {
        this.renderTimer = undefined;
        this.render();
      },
      this.timeline.items.length > 200 ? 150 : 30,
    );
  }
}
