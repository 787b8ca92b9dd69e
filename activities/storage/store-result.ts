// The SDK encodes a result after the activity's function has returned, when nothing heartbeats, and a failed put then
// discards the result. So a large result is put here, and the SDK receives only its reference.
import { setTimeout as sleep } from "node:timers/promises";
import { activityInfo } from "@temporalio/activity";
import { ApplicationFailure, defaultPayloadConverter, type Payload, RawValue } from "@temporalio/common";
import { getErrorMessage, PayloadDecodeError } from "../../protocol/errors.js";
import { withTimeout } from "../../protocol/timeout.js";
import { StorageError } from "../../store/blob-store.js";
import { type Codec, redactStorageError } from "../../store/codec.js";
import { withHeartbeat } from "../heartbeat.js";

const RETRY_DELAY_MS = 500;
/** How long before its activity times out a repeatable call is returned to the workflow. */
const TIMEOUT_MARGIN_MS = 10_000;
const MAX_REPEATABLE_WAIT_MS = 60 * 60 * 1000;

/**
 * Keeps a regular activity's `result`, and heartbeats, until its put succeeds or the activity is cancelled, times out
 * or is interrupted by shutdown. A local activity holds its workflow task open, so it fails instead.
 *
 * `isRepeatableCall` marks a tool call that had no effect. `startTime` is on the `performance.now()` clock.
 */
export async function storeResult(
  codec: Codec,
  result: unknown,
  { isRepeatableCall, startTime }: { isRepeatableCall: boolean; startTime: number },
): Promise<RawValue> {
  const payload = defaultPayloadConverter.toPayload(result);
  if (!codec.requiresBlob(payload)) return RawValue.fromPayload(payload);
  if (activityInfo().isLocal) return RawValue.fromPayload(await codec.encodePayload(payload, { retryMs: 1000 }));
  const reference = await withHeartbeat(({ signal }) =>
    isRepeatableCall ? putRepeatableResult(codec, payload, signal, startTime) : putUntilAborted(codec, payload, signal),
  );
  return RawValue.fromPayload(reference);
}

/** Tries at least once, because an activity may have a result even though `signal` has aborted. */
async function putUntilAborted(codec: Codec, payload: Payload, signal: AbortSignal): Promise<Payload> {
  for (;;) {
    try {
      return await codec.encodePayload(payload);
    } catch (error) {
      if (!(error instanceof StorageError) || signal.aborted) throw error;
      await sleep(RETRY_DELAY_MS);
    }
  }
}

/**
 * A tool activity that fails or times out counts as a lost worker, and consumes one of the call's attempts. This call had
 * no effect, so it fails with the type that means "did not start" instead, and the workflow dispatches it again.
 */
async function putRepeatableResult(
  codec: Codec,
  payload: Payload,
  signal: AbortSignal,
  startTime: number,
): Promise<Payload> {
  const remainingMs = activityInfo().startToCloseTimeoutMs - (performance.now() - startTime);
  const timeoutMs = Math.min(Math.max(remainingMs - TIMEOUT_MARGIN_MS, remainingMs / 2), MAX_REPEATABLE_WAIT_MS);
  const timedOut = new AbortController();
  try {
    return await withTimeout(
      putUntilAborted(codec, payload, AbortSignal.any([signal, timedOut.signal])),
      timeoutMs,
      () => {
        timedOut.abort();
        throw new Error("`storage` did not accept the result of a tool call before its activity's timeout.");
      },
    );
  } catch (error) {
    throw ApplicationFailure.create({
      message: getErrorMessage(redactStorageError(error)),
      type: PayloadDecodeError.name,
      category: "BENIGN",
    });
  }
}
