import { patched, upsertMemo, uuid4 } from "@temporalio/workflow";
import {
  createInDoubtCall,
  createResolvedEntry,
  formatResolutionNote,
  IN_DOUBT_MEMO,
  type InDoubtCall,
  type InDoubtRequest,
  type ResolvedCall,
  type StoredResolution,
  toResolvedCall,
} from "../../protocol/in-doubt-record.js";
import type { RecordStatuses, RunState } from "../../protocol/run.js";
import { patches } from "../../protocol/stored-names.js";
import { listRecordIds, type PendingToolCall } from "../../protocol/tool-call.js";
import { retryingActivities } from "../activities.js";
import type { CommandSizeLimiter } from "../run/command-size-limiter.js";
import type { RunIdentity } from "../run/identity.js";
import type { Journal } from "../run/journal.js";
import { SignalRouter } from "../run/signal-router.js";
import type { PendingCalls } from "./pending-calls.js";

/** Opens the records of a run's in-doubt calls, and applies their resolutions. */
export class InDoubtTracker {
  /** By record id. A suspended call subscribes, and turns the resolution into its own result. */
  readonly resolutions = new SignalRouter<StoredResolution>();
  private publishedIds = "";

  constructor(
    private readonly state: Pick<RunState, "seed" | "records" | "notes">,
    private readonly identity: RunIdentity,
    private readonly journal: Journal,
    private readonly limiter: CommandSizeLimiter,
    private readonly calls: PendingCalls,
    /** Sends a change to the parent. */
    private readonly onChange: () => void,
  ) {
    // A memo does not carry over to the next execution.
    this.publishMemo();
  }

  get statuses(): RecordStatuses | undefined {
    return this.state.records;
  }

  get unresolvedIds(): string[] {
    return Object.entries(this.state.records ?? {}).flatMap(([id, resolutionId]) => (resolutionId ? [] : [id]));
  }

  get hasNotes(): boolean {
    return this.state.notes !== undefined;
  }

  /** A resolved record is final, so the call's next attempt gets a new one. */
  assignRecordId(call: PendingToolCall): string {
    if (call.recordId && !this.state.records?.[call.recordId]) return call.recordId;
    if (call.recordId) call.earlierRecordIds = listRecordIds(call);
    call.recordId = `${this.identity.id}~${call.id}-${uuid4().slice(-6)}`;
    return call.recordId;
  }

  /** Whether `call` has an unresolved record. */
  hasRecord({ recordId }: PendingToolCall): boolean {
    return recordId !== undefined && this.state.records?.[recordId] === null;
  }

  /** Makes later calls of the tool wait for approval, and opens the record. In a 0.1.0 history, does only the first. */
  addDoubt(call: PendingToolCall, reason: string): Promise<void> | undefined {
    if (!patched(patches.inDoubtRecords)) {
      this.calls.addUnrecordedDoubt(call, reason);
      return void this.onChange();
    }
    return this.hasRecord(call) ? undefined : this.openRecord(call, reason);
  }

  /** Gives the call's claims to each of its records, because a resolution or a late result decides them. */
  async transferClaims(call: PendingToolCall): Promise<void> {
    const { claims, recordId } = call;
    for (const id of listRecordIds(call)) {
      if (claims && this.state.records?.[id] !== undefined)
        await this.sendRequests(id, [{ type: "claims", claims, isEarlier: id !== recordId }]);
    }
  }

  /** Records that the call's outcome became known without a person. */
  async resolveCall(call: PendingToolCall, reason: string, resolution: StoredResolution): Promise<void> {
    const record = this.createRecord(call, reason);
    this.resolutions.subscribe(record.id);
    this.applyResolution(toResolvedCall(record, resolution));
    this.resolutions.unsubscribe(record.id);
    const requests = [this.createOpenRequest(record, call), { type: "resolve", resolution } as const];
    await this.sendRequests(record.id, requests);
  }

  applyResolution(resolved: ResolvedCall): void {
    const { call, resolution } = resolved;
    const previous = this.state.records?.[call.id];
    const isOwn = call.runId === this.identity.id;
    if (previous === resolution.id || (isOwn && resolved.isSummary)) return;
    this.setStatuses({ [call.id]: resolution.id });
    const isAwaited = this.resolutions.route(call.id, resolution);
    const isApplied = resolution.outcome === "applied";
    // The model gets an awaited result as the call's own, like that of any other successful call.
    if (isApplied && isAwaited) this.calls.removeDoubt(call);
    else this.calls.markResolved(call, isApplied);
    if (isOwn) void this.journal.record(createResolvedEntry(resolved));
    // The sub-agent that made the call may have ended, so the root's model is told too.
    const isTold = isOwn ? !isAwaited : previous !== undefined && !this.identity.input.lineage;
    if (isTold) this.state.notes = [...(this.state.notes ?? []), formatResolutionNote(resolved)];
    this.onChange();
  }

  /** Applies the resolutions that arrived while the run was closed. */
  async refreshResolutions(): Promise<void> {
    const resolvedCalls = await retryingActivities.readResolvedCalls(Object.keys(this.state.records ?? {}));
    for (const resolved of resolvedCalls) this.applyResolution(resolved);
  }

  /** Adds a sub-agent's records. What this run already knows to be resolved stays so. */
  mergeStatuses(reported: RecordStatuses): void {
    const known = this.state.records ?? {};
    const updates = Object.entries(reported).filter(([id, status]) => !known[id] && known[id] !== status);
    if (updates.length === 0) return;
    this.setStatuses(Object.fromEntries(updates));
    this.onChange();
  }

  /** Appends the pending notes to the conversation. */
  recordNotes(): Promise<void> {
    const { notes = [] } = this.state;
    this.state.notes = undefined;
    return this.journal.record(...notes.map((text) => ({ type: "_note", text }) as const));
  }

  private async openRecord(call: PendingToolCall, reason: string): Promise<void> {
    const record = this.createRecord(call, reason);
    const { id, callId, tool: name, args, roles, at } = record;
    this.calls.addDoubt(record);
    this.setStatuses({ [id]: null });
    this.onChange();
    await this.sendRequests(id, [this.createOpenRequest(record, call)]);
    // After the record exists, so that whoever sees the event can read and resolve it. A late result may have done so.
    if (this.state.records?.[id] === null)
      await this.journal.record({ type: "tool.in_doubt", id, callId, name, args, reason, roles, at });
  }

  private createRecord(call: PendingToolCall, reason: string): InDoubtCall {
    const { id: runId, input, scope } = this.identity;
    const fields = { id: this.assignRecordId(call), runId, agent: scope.agent, root: input.lineage?.root, reason };
    return createInDoubtCall(call, this.state.seed, fields);
  }

  private createOpenRequest(record: InDoubtCall, call: PendingToolCall): InDoubtRequest {
    return { type: "open", call: record, dispatch: call.dispatchCount, notification: this.journal.notificationTarget };
  }

  private async sendRequests(id: string, requests: InDoubtRequest[]): Promise<void> {
    await this.limiter.reserveBytes(requests);
    await retryingActivities.sendInDoubtRequests(id, requests);
  }

  private setStatuses(updates: RecordStatuses): void {
    this.state.records = { ...this.state.records, ...updates };
    this.publishMemo();
  }

  /** The memo lets lists and `describe()` find the records without reading history, however the run closes. */
  private publishMemo(): void {
    const ids = this.unresolvedIds;
    if (ids.join() !== this.publishedIds) upsertMemo({ [IN_DOUBT_MEMO]: ids.length > 0 ? ids : null });
    this.publishedIds = ids.join();
  }
}
