import { LRUCache } from "lru-cache";
import type { PendingToolCall } from "../../protocol/tool-call.js";
import { getCurrentExecution } from "../execution.js";
import type { RunningAttempt } from "./run-attempt.js";

const getAttemptKey = (call: PendingToolCall): string =>
  JSON.stringify([
    getCurrentExecution().execution,
    call.id,
    call.attempt,
    call.grant?.id,
    call.wait?.serial,
    call.claims,
    call.limitGrants?.length,
  ]);

/** Local attempts still running after `LOCAL_EXECUTION_MILLIS`. One that no activity here claims within 5 s is aborted. */
export class InFlightAttemptRegistry {
  private readonly attempts = new LRUCache<string, RunningAttempt>({
    ttl: 5000,
    ttlAutopurge: true,
    dispose: ({ attempt }, _key, reason) => (reason === "delete" ? undefined : attempt.interrupt("shutdown")),
  });

  register(running: RunningAttempt): void {
    this.attempts.set(getAttemptKey(running.attempt.call), running);
  }

  claim(call: PendingToolCall): RunningAttempt | undefined {
    const key = getAttemptKey(call);
    const running = this.attempts.get(key);
    this.attempts.delete(key);
    return running;
  }

  close(): void {
    for (const { attempt } of this.attempts.values()) attempt.interrupt("shutdown");
    this.attempts.clear();
  }
}
