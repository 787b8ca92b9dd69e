// The codec that the SDK's worker applies to workflow tasks and to activities' inputs.
import { ApplicationFailure, type Payload, type PayloadCodec, type SerializationContext } from "@temporalio/common";
import { PayloadDecodeError } from "../../protocol/errors.js";
import { type StorageCallOptions, StorageError } from "../../store/blob-store.js";
import { type Codec, getBlobReference, redactStorageError } from "../../store/codec.js";
import { StorageLog } from "./storage-log.js";
import type { UnreadableWorkflowMonitor } from "./unreadable-workflows.js";

/** Temporal retries a failed task, and a task that waited longer would occupy a slot that other runs need. */
const RETRY_MS = 1000;
/** With `RETRY_MS`, less than the heartbeat timeout. */
const ACTIVITY_INPUT_TIMEOUT_MS = 4000;
const MAX_ACTIVITY_INPUT_BYTES = 1024 * 1024;

/** Also makes `codec` log the failures of its `storage`. */
export function createWorkerCodec(codec: Codec, unreadableWorkflows: UnreadableWorkflowMonitor): PayloadCodec {
  codec.blobs.observer = new StorageLog();
  return {
    async encode(payloads) {
      try {
        return await Promise.all(payloads.map((payload) => codec.encodePayload(payload, { retryMs: RETRY_MS })));
      } catch (error) {
        throw redactStorageError(error);
      }
    },
    async decode(payloads, context) {
      try {
        return await Promise.all(
          payloads.map((payload) => codec.decodePayload(payload, getDecodeOptions(payload, context))),
        );
      } catch (error) {
        const workflowId = context?.type === "nexus" ? undefined : context?.workflowId;
        if (workflowId && error instanceof PayloadDecodeError) unreadableWorkflows.add(workflowId, error);
        throw redactStorageError(error);
      }
    },
  };
}

/**
 * Nothing heartbeats while the SDK decodes a regular activity's input, so a get that hangs must fail before the
 * heartbeat timeout would put a call that never started in doubt. Results have the same `context`, but can be far larger.
 */
function getDecodeOptions(payload: Payload, context?: SerializationContext): StorageCallOptions {
  const isRegularActivity = context?.type === "activity" && !context.isLocal;
  const mayBeInput = isRegularActivity && (getBlobReference(payload)?.size ?? Infinity) <= MAX_ACTIVITY_INPUT_BYTES;
  return { retryMs: RETRY_MS, timeoutMs: mayBeInput ? ACTIVITY_INPUT_TIMEOUT_MS : undefined };
}

/** Whether `error`, from an entry in the SDK's log, is a failure of this codec. */
export const isPayloadFailure = (error: unknown): boolean =>
  error instanceof StorageError ||
  error instanceof PayloadDecodeError ||
  (error instanceof ApplicationFailure && error.type === PayloadDecodeError.name);
