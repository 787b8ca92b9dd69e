// Gets a write's outcome to the server, whatever else is failing.
import { setTimeout as sleep } from "node:timers/promises";
import { getErrorMessage } from "../../protocol/errors.js";
import { type InDoubtRequest, inDoubtKind, type StoredResolution } from "../../protocol/in-doubt-record.js";
import { getBackoffDelay } from "../../protocol/time.js";
import type { PendingToolCall } from "../../protocol/tool-call.js";
import { sendKeyedRequest } from "../../store/keyed.js";
import type { Services } from "../services.js";

/** How long a worker that is shutting down keeps trying. */
const SHUTDOWN_TIMEOUT_MS = 60_000;
const LOG_INTERVAL_MS = 60_000;

/** Calls `send` until it succeeds. Resolves with `undefined` only if the worker has to exit first. */
export async function retryDelivery<T>(
  { shutdownSignal }: Services,
  runId: string,
  call: PendingToolCall,
  send: () => Promise<T>,
): Promise<T | undefined> {
  const subject = `The outcome of call ${call.id} (${call.name}) in run ${JSON.stringify(runId)}`;
  let [deadline, nextLogAt] = [Infinity, 0];
  for (let attempt = 1; Date.now() < deadline; attempt++) {
    try {
      return await send();
    } catch (error) {
      if (Date.now() >= nextLogAt) {
        console.error(
          `${subject} is not stored yet (${getErrorMessage(error)}). The worker keeps it, and will try again.`,
        );
        nextLogAt = Date.now() + LOG_INTERVAL_MS;
      }
      if (shutdownSignal.aborted) deadline = Math.min(deadline, Date.now() + SHUTDOWN_TIMEOUT_MS);
      await sleep(getBackoffDelay(attempt, 100, 1000), undefined, { ref: false });
    }
  }
  console.error(`${subject} could not be stored before the worker exited, so the call is in doubt.`);
  return undefined;
}

/** What a worker learns after its call may have been recorded as in doubt: a resolution, or only an error's text. */
export type LateOutcome = StoredResolution | string;

/** If the run has not opened the call's record yet, the record keeps `outcome` until it does. */
export async function sendLateOutcome(
  services: Services,
  runId: string,
  call: PendingToolCall,
  outcome?: LateOutcome,
): Promise<void> {
  const { recordId, dispatchCount: dispatch } = call;
  if (!outcome || !recordId) return;
  const request: InDoubtRequest =
    typeof outcome === "string"
      ? { type: "lateError", text: outcome }
      : { type: "resolve", resolution: outcome, dispatch };
  await retryDelivery(services, runId, call, () => sendKeyedRequest(services.store, inDoubtKind, recordId, request));
}
