// Puts payloads in the user's `storage` and gets them back, with timeouts and short retries.
import { setTimeout as sleep } from "node:timers/promises";
import type { Payload } from "@temporalio/common";
import proto from "@temporalio/proto";
import { isObject } from "../protocol/content.js";
import { getErrorMessage, getErrorName, PerdureError } from "../protocol/errors.js";
import { getBackoffDelay } from "../protocol/time.js";
import { withTimeout } from "../protocol/timeout.js";
import type { Storage } from "./storage.js";

export interface BlobReference {
  key: string;
  /** In bytes. Absent from references that 0.1.0 stored. */
  size?: number;
}

export type StorageOperation = "put" | "get";

export interface StorageCallOptions {
  /** How long after the first attempt another may start. */
  retryMs?: number;
  /** For each attempt. The default grows with the blob's size. */
  timeoutMs?: number;
}

/** An operation on `storage` failed or timed out. It may succeed later. */
export class StorageError extends PerdureError {
  constructor(
    readonly operation: StorageOperation,
    readonly reference: BlobReference,
    reason: string,
    private readonly redactedReason = reason,
  ) {
    super("unavailable", `\`storage\` failed to ${operation} blob ${reference.key} (${reason}).`);
  }

  /** A copy without the storage client's own text, which can quote a signed URL or a credential. */
  toRedacted(): StorageError {
    return new StorageError(this.operation, this.reference, this.redactedReason);
  }
}

export interface StorageObserver {
  onFailure(error: StorageError): void;
  onSuccess(operation: StorageOperation, key: string): void;
}

const PayloadProto = proto.temporal.api.common.v1.Payload;

const PROBE_KEY = "0".repeat(64);
const DEFAULT_RETRY_MS = 3000;
/** After a timeout, only this many operations may be pending, so that the rest do not occupy a worker's task slots. */
const MAX_PENDING_AFTER_TIMEOUT = 8;

/** 10 seconds, plus the transfer time at 256 KB a second. */
const getDefaultTimeout = ({ size = 16 * 1024 * 1024 }: BlobReference): number =>
  10_000 + Math.floor(size / (256 * 1024)) * 1000;

export class BlobStore {
  observer?: StorageObserver;
  private readonly pendingCounts = { put: 0, get: 0 };
  /** By operation, whether the last one to end timed out. */
  private readonly isTimingOut = { put: false, get: false };

  /** Without `storage`, every operation fails. */
  constructor(private readonly storage?: Storage) {}

  async put(key: string, payload: Payload, options: StorageCallOptions = {}): Promise<BlobReference> {
    const bytes = PayloadProto.encode(payload).finish();
    const reference = { key, size: bytes.length };
    await this.callWithRetry("put", reference, options, (storage) => storage.put(key, bytes));
    return reference;
  }

  async get(reference: BlobReference, options: StorageCallOptions = {}): Promise<Payload> {
    if (!/^[0-9a-f]{64}$/.test(reference.key))
      throw new StorageError("get", { key: "reference" }, "its key is not 64 hexadecimal digits");
    return this.callWithRetry("get", reference, options, async (storage) =>
      parseBlob(await storage.get(reference.key)),
    );
  }

  /** Whether `storage` fails to put and get a small blob, which tells an outage from one missing blob. */
  async isFailing(): Promise<boolean> {
    if (!this.storage) return false;
    try {
      await this.get(await this.put(PROBE_KEY, { data: Buffer.from("probe") }, { retryMs: 0 }), { retryMs: 0 });
      return false;
    } catch {
      return true;
    }
  }

  private async callWithRetry<T>(
    operation: StorageOperation,
    reference: BlobReference,
    { retryMs = DEFAULT_RETRY_MS, timeoutMs = getDefaultTimeout(reference) }: StorageCallOptions,
    call: (storage: Storage) => Promise<T>,
  ): Promise<T> {
    const { storage } = this;
    if (!storage) throw new StorageError(operation, reference, "this process has no `storage`");
    const deadline = performance.now() + retryMs;
    for (let attempt = 1; ; attempt++) {
      try {
        const result = await this.callWithTimeout(operation, timeoutMs, () => call(storage));
        this.observer?.onSuccess(operation, reference.key);
        return result;
      } catch (cause) {
        const error = new StorageError(
          operation,
          reference,
          getErrorMessage(cause).slice(0, 500),
          getRedactedReason(cause),
        );
        this.observer?.onFailure(error);
        const remainingMs = deadline - performance.now();
        if (remainingMs <= 0) throw error;
        await sleep(Math.min(remainingMs, getBackoffDelay(attempt, 200, 1000)));
      }
    }
  }

  private async callWithTimeout<T>(operation: StorageOperation, timeoutMs: number, call: () => Promise<T>): Promise<T> {
    if (this.isTimingOut[operation] && this.pendingCounts[operation] >= MAX_PENDING_AFTER_TIMEOUT)
      throw new PerdureError("unavailable", `no response to earlier ${operation}s`);
    let isTimedOut = false;
    this.pendingCounts[operation]++;
    try {
      return await withTimeout(call(), timeoutMs, () => {
        isTimedOut = true;
        throw new PerdureError("unavailable", `no response within ${timeoutMs / 1000} s`);
      });
    } finally {
      this.pendingCounts[operation]--;
      this.isTimingOut[operation] = isTimedOut;
    }
  }
}

function getRedactedReason(error: unknown): string {
  if (error instanceof PerdureError) return error.message;
  return isObject(error) && typeof error.code === "string" ? error.code : getErrorName(error);
}

function parseBlob(bytes: Uint8Array | undefined): Payload {
  if (!bytes?.length) throw new PerdureError("unavailable", "get() returned no bytes");
  try {
    return PayloadProto.decode(bytes);
  } catch {
    throw new PerdureError("unavailable", `its ${bytes.length} bytes are truncated or corrupt`);
  }
}
