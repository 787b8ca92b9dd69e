import { addAbortListener, setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Connection, type ConnectionOptions, defaultGrpcRetryOptions, isGrpcServiceError } from "@temporalio/client";
import { PerdureError } from "../protocol/errors.js";

const DEADLINE_EXCEEDED = 4;
const RESOURCE_EXHAUSTED = 8;

/** Whether the server refused a long poll because the namespace has too many open. */
export const isLongPollRefusal = (error: unknown): boolean =>
  isGrpcServiceError(error) && error.code === RESOURCE_EXHAUSTED && /concurrent poller limit/i.test(error.details);

const retryPolicy = defaultGrpcRetryOptions();

/**
 * A connection that applies the SDK's retry policy itself, because the SDK's retry interceptor cannot be cancelled.
 * During an attempt or between two, a call rejects with the `reason` of its `withAbortSignal` signal, with gRPC's
 * DEADLINE_EXCEEDED at its `withDeadline` deadline, and with a `PerdureError` on `close()`.
 */
export class RetryingConnection extends Connection {
  isRetryEnabled = false;
  private readonly closing = new AbortController();

  /** Connects on the first call. */
  constructor(options: ConnectionOptions) {
    super(Connection.createCtorOptions({ ...options, interceptors: [] }));
    setMaxListeners(0, this.closing.signal);
    Object.assign(this, {
      workflowService: this.addRetries(this.workflowService),
      operatorService: this.addRetries(this.operatorService),
    });
  }

  /** Unlike the SDK's method, this keeps an enclosing signal in effect. */
  override withAbortSignal<T>(signal: AbortSignal, operation: () => Promise<T>): Promise<T> {
    const enclosing = this.callContextStorage.getStore()?.abortSignal;
    const combined = enclosing && enclosing !== signal ? AbortSignal.any([enclosing, signal]) : signal;
    return super.withAbortSignal(combined, operation);
  }

  /** Unlike the SDK's method, this keeps an earlier enclosing deadline in effect. */
  override withDeadline<T>(deadline: number | Date, operation: () => Promise<T>): Promise<T> {
    return super.withDeadline(Math.min(Number(deadline), this.getDeadline()), operation);
  }

  override close(): Promise<void> {
    this.closing.abort(new PerdureError("unavailable", "The client has been closed."));
    return super.close();
  }

  /** Waits `delayMs` after a call failed with `cause`. It rejects as a call does on an abort, a deadline or `close()`. */
  async waitBeforeRetry(delayMs: number, cause: Error & { metadata: object }): Promise<void> {
    const remainingMs = Math.max(0, this.getDeadline() - Date.now());
    await this.runAbortable((signal) => sleep(Math.min(delayMs, remainingMs), undefined, { signal }));
    if (remainingMs > delayMs) return;
    const status = { code: DEADLINE_EXCEEDED, details: "Deadline exceeded", metadata: cause.metadata };
    throw Object.assign(new Error("The deadline passed before the gRPC call could be retried.", { cause }), status);
  }

  private getDeadline(): number {
    return Number(this.callContextStorage.getStore()?.deadline ?? Infinity);
  }

  private addRetries<Service extends object>(service: Service): Service {
    return new Proxy(service, {
      get: (target, name) => {
        const method = Reflect.get(target, name);
        if (typeof method !== "function") return method;
        return (request: unknown) => this.callWithRetry(() => method.call(target, request));
      },
    });
  }

  private async callWithRetry(sendRequest: () => Promise<unknown>): Promise<unknown> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.runAbortable((signal) => super.withAbortSignal(signal, sendRequest));
      } catch (error) {
        // `LongPollPool` must see each refusal.
        if (isLongPollRefusal(error)) throw error;
        if (!this.isRetryEnabled || !isGrpcServiceError(error) || !retryPolicy.retryableDecider(attempt, error))
          throw error;
        await this.waitBeforeRetry(retryPolicy.delayFunction(attempt, error), error);
      }
    }
  }

  /** Gives `operation` a signal of its own, because the SDK never removes its abort listener. */
  async runAbortable<T>(operation: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const controller = new AbortController();
    using listeners = new DisposableStack();
    for (const source of [this.closing.signal, this.callContextStorage.getStore()?.abortSignal]) {
      source?.throwIfAborted();
      if (source) listeners.use(addAbortListener(source, () => controller.abort(source.reason)));
    }
    try {
      return await operation(controller.signal);
    } catch (error) {
      controller.signal.throwIfAborted();
      throw error;
    }
  }
}
