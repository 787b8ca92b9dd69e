// A write's link to the server. The SDK's heartbeats and completions are fire-and-forget, so this sends its own.
import { setTimeout as sleep } from "node:timers/promises";
import { activityInfo } from "@temporalio/activity";
import { defaultPayloadConverter, type Payload } from "@temporalio/common";
import type { AttemptReport, ToolCallRecord } from "../../protocol/activities.js";
import type { Heartbeat } from "../../protocol/events.js";
import { HEARTBEAT_INTERVAL_MS, HEARTBEAT_TIMEOUT_MS, REPORT_GRACE_MS } from "../../protocol/liveness.js";
import { isLoopback } from "../../protocol/loopback.js";
import { signals } from "../../protocol/stored-names.js";
import { getAttemptId, type PendingToolCall } from "../../protocol/tool-call.js";
import { isNotFound } from "../../store/connection.js";
import { signalWorkflow } from "../../store/requests.js";
import { describeExecution, isTerminated } from "../../store/runs.js";
import { getCurrentExecution } from "../execution.js";
import type { ActivityLink } from "../heartbeat.js";
import type { Services } from "../services.js";
import { retryDelivery } from "./deliver.js";
import { getInstant, LeaseClock } from "./lease-clock.js";

/** A heartbeat declares that the body may have started, so none is sent during hooks that are quicker than this. */
const FIRST_HEARTBEAT_DELAY_MS = 3000;

/** A "still running" report is valid for as long as the call has run, within these bounds, so that signals are few. */
const REPORT_VALIDITY_MS = { min: 15_000, max: 3_600_000 };

export class AttemptLease implements ActivityLink {
  readonly clock = new LeaseClock();
  readonly isShutdown = false;
  private readonly taskToken = activityInfo().taskToken;
  private readonly runId = getCurrentExecution().id;
  private readonly createdAt = performance.now();
  private readonly cancellation = new AbortController();
  private details: Heartbeat = { mayHaveStarted: true };
  /** "timedOut": the activity is gone, and only signals reach the run. "closed": the attempt is over. */
  private phase: "active" | "timedOut" | "closed" = "active";
  private hasSentHeartbeat = false;
  private isAcquired = false;
  private nextReportAt = 0;
  private timer?: NodeJS.Timeout;
  private nextRenewalAt = Infinity;

  constructor(
    private readonly services: Services,
    private readonly call: PendingToolCall,
  ) {
    this.scheduleRenewal(FIRST_HEARTBEAT_DELAY_MS);
  }

  /** Aborted only when the run is cancelled or terminated; never for lost contact. */
  get signal(): AbortSignal {
    return this.cancellation.signal;
  }

  sendDetails(details: Heartbeat): void {
    this.details = { ...details, mayHaveStarted: true };
    // Temporal Cloud bills heartbeats.
    const throttleMs = isLoopback(this.services.store.settings.address) ? 100 : 1000;
    if (this.phase === "active" && this.isAcquired) this.scheduleRenewal(throttleMs);
  }

  /** Sends no heartbeat for `delayMs`, unless one has been sent. It must leave time for one before the activity times out. */
  postponeFirstHeartbeat(delayMs: number): void {
    if (this.hasSentHeartbeat) return;
    this.nextRenewalAt = Infinity;
    this.scheduleRenewal(delayMs);
  }

  /** Resolves with whether the server has just confirmed that the attempt is live. Check `clock.mayStart` again after an await. */
  async acquire(): Promise<boolean> {
    const { shutdownSignal } = this.services;
    for (let isFirst = true; this.phase === "active" && !this.clock.mayStart; isFirst = false) {
      if (!isFirst && shutdownSignal.aborted) return false;
      if (!isFirst) await sleep(250);
      await this.sendHeartbeat();
    }
    this.isAcquired ||= this.phase === "active";
    this.scheduleRenewal(HEARTBEAT_INTERVAL_MS);
    return this.phase === "active";
  }

  /**
   * Delivers the attempt's record, through outages. Resolves with "activity" if it completed the activity, "signal" if the
   * activity had timed out, and `undefined` if the body cannot have started, in which case the SDK may complete it.
   */
  async deliver(record: ToolCallRecord): Promise<"activity" | "signal" | undefined> {
    if (!this.hasSentHeartbeat) return undefined;
    const { service, namespace } = this.services.store;
    const delivery = await retryDelivery(this.services, this.runId, this.call, async () => {
      if (this.phase === "active") {
        const result = await this.encode(record);
        const request = { namespace, taskToken: this.taskToken, result };
        if (await this.requestOnActivity(() => service.respondActivityTaskCompleted(request))) return "activity";
      }
      await this.sendReport({ attemptId: getAttemptId(this.call), record });
      return "signal";
    });
    return delivery ?? "signal";
  }

  [Symbol.dispose](): void {
    this.phase = "closed";
    clearTimeout(this.timer);
  }

  private scheduleRenewal(delayMs: number): void {
    const dueAt = performance.now() + delayMs;
    if (this.phase === "closed" || dueAt >= this.nextRenewalAt) return;
    clearTimeout(this.timer);
    this.nextRenewalAt = dueAt;
    this.timer = setTimeout(() => void this.renew(), delayMs);
  }

  private async renew(): Promise<void> {
    this.nextRenewalAt = Infinity;
    // Scheduled first, so that one slow response does not delay the next heartbeat.
    this.scheduleRenewal(HEARTBEAT_INTERVAL_MS);
    if (this.phase === "active") await this.sendHeartbeat();
    if (this.phase === "timedOut" && this.isAcquired)
      await Promise.allSettled([this.reportRunning(), this.pollCancellation()]);
  }

  /** Never rejects: without an acknowledgement the clock is simply not extended. */
  private async sendHeartbeat(): Promise<void> {
    const { service, namespace } = this.services.store;
    const sentAt = getInstant();
    this.hasSentHeartbeat = true;
    try {
      const request = { namespace, taskToken: this.taskToken, details: await this.encode(this.details) };
      const response = await this.requestOnActivity(() => service.recordActivityTaskHeartbeat(request));
      if (response) this.clock.extend(sentAt, HEARTBEAT_TIMEOUT_MS + REPORT_GRACE_MS);
      if (response?.cancelRequested) this.cancellation.abort();
    } catch {}
  }

  private async reportRunning(): Promise<void> {
    const now = performance.now();
    if (now < this.nextReportAt) return;
    const runningForMs = Math.round(
      Math.min(Math.max(now - this.createdAt, REPORT_VALIDITY_MS.min), REPORT_VALIDITY_MS.max),
    );
    const sentAt = getInstant();
    this.nextReportAt = Infinity;
    const isStored = await this.sendReport({ attemptId: getAttemptId(this.call), runningForMs }).catch(() => undefined);
    // Stored before the lease expired, so the workflow sees it before it can give the attempt up.
    if (isStored && !this.clock.isExpired) this.clock.extend(sentAt, runningForMs);
    if (isStored !== false) this.nextReportAt = isStored ? now + runningForMs / 3 : 0;
  }

  /** Cancellation normally arrives in a heartbeat's response. */
  private async pollCancellation(): Promise<void> {
    const { workflowExecutionInfo: info, workflowExtendedInfo } =
      (await describeExecution(this.services.store, this.runId)) ?? {};
    if (workflowExtendedInfo?.cancelRequested || (info && isTerminated(info))) this.cancellation.abort();
  }

  private sendReport(report: AttemptReport): Promise<boolean> {
    return signalWorkflow(this.services.store, this.runId, signals.attemptReport, report);
  }

  /** Resolves with `undefined` if the server no longer has the activity. */
  private async requestOnActivity<Response>(request: () => Promise<Response>): Promise<Response | undefined> {
    try {
      return await this.services.store.connection.withDeadline(Date.now() + HEARTBEAT_TIMEOUT_MS, request);
    } catch (error) {
      if (!isNotFound(error)) throw error;
      if (this.phase === "active") this.phase = "timedOut";
      return undefined;
    }
  }

  private async encode(value: unknown): Promise<{ payloads: Payload[] }> {
    return { payloads: await this.services.store.codec.encode([defaultPayloadConverter.toPayload(value)]) };
  }
}
