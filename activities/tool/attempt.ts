import type { ToolContext } from "../../agent/context.js";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import type { LoadedAgent } from "../../agent/validate-agent.js";
import type { ActivityScope, CallRequest } from "../../protocol/activities.js";
import { LeaseExpiredError, SafepointError } from "../../protocol/errors.js";
import type { Heartbeat } from "../../protocol/events.js";
import type { Priority } from "../../protocol/priority.js";
import { getApprovers, getIdempotencyKey, getVotes, type PendingToolCall } from "../../protocol/tool-call.js";
import type { RunMetadata } from "../conversation-cache.js";
import type { ActivityLink } from "../heartbeat.js";
import { createRunContext, type Services } from "../services.js";
import { findCallTool } from "./find-tool.js";
import type { AttemptLease } from "./lease.js";
import { toProgress } from "./result.js";

export type Interruption = "cancel" | "shutdown" | "timeout";

/** The context of one attempt at a call: its tool, its `ctx` and its abort signal. It can move between activities. */
export class Attempt {
  readonly call: PendingToolCall;
  readonly agent?: LoadedAgent;
  readonly tool?: ResolvedTool;
  readonly ctx: ToolContext;
  readonly priority: Priority;
  interruption?: Interruption;
  private readonly controller = new AbortController();
  private heartbeat?: ActivityLink;
  private progress?: Heartbeat["progress"];

  constructor(
    readonly services: Services,
    readonly scope: ActivityScope,
    metadata: RunMetadata,
    readonly request: CallRequest,
    /** Set if the call is fenced. */
    readonly lease?: AttemptLease,
  ) {
    const { call } = request;
    const { signal } = this.controller;
    this.call = call;
    this.priority = metadata.priority ?? "normal";
    this.agent = services.registry.agents.get(scope.agent);
    this.tool = findCallTool(services.registry, scope, call);
    this.ctx = {
      ...createRunContext(services, metadata, scope),
      callId: call.id,
      idempotencyKey: getIdempotencyKey(metadata.seed, call),
      attempt: call.attempt,
      approvedBy: getApprovers(call),
      votes: structuredClone(getVotes(call)),
      evidence: structuredClone(call.grant?.evidence),
      signal,
      safepoint() {
        if (signal.aborted) throw new SafepointError();
        if (lease?.clock.isExpired) throw new LeaseExpiredError();
      },
      progress: (data) => this.reportProgress(data),
    };
  }

  /** Connects the attempt to a regular activity's heartbeat and cancellation until `result` settles. */
  attach<T>(heartbeat: ActivityLink, result: Promise<T>): Promise<T> {
    this.heartbeat = heartbeat;
    if (this.progress) heartbeat.sendDetails({ progress: this.progress });
    const onAbort = (): void => {
      // A worker that shuts down waits for every call that has an effect.
      if (!heartbeat.isShutdown) this.interrupt("cancel");
      else if (this.tool?.effect === "read") this.interrupt("shutdown");
    };
    if (heartbeat.signal.aborted) onAbort();
    else heartbeat.signal.addEventListener("abort", onAbort);
    return result.finally(() => {
      this.heartbeat = undefined;
    });
  }

  interrupt(reason: Interruption): void {
    this.interruption ??= reason;
    const [message, name] =
      reason === "timeout" ? ["The call timed out.", "TimeoutError"] : ["The call was cancelled.", "AbortError"];
    this.controller.abort(new DOMException(message, name));
  }

  private reportProgress(value: unknown): void {
    this.progress = { callId: this.call.id, serial: (this.progress?.serial ?? 0) + 1, data: toProgress(value) };
    this.heartbeat?.sendDetails({ progress: this.progress });
  }
}

export const createAttempt = async (services: Services, scope: ActivityScope, request: CallRequest): Promise<Attempt> =>
  new Attempt(services, scope, await services.conversationCache.getRunMetadata(), request);
