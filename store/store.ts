import { Client, type Connection, type ConnectionLike, isGrpcServiceError } from "@temporalio/client";
import type { Codec } from "./codec.js";
import { isBranchMismatch, isTransientGrpcError, openConnection } from "./connection.js";
import { LongPollPool, MAX_LONG_POLLS } from "./long-poll-pool.js";
import type { RetryingConnection } from "./retrying-connection.js";
import type { Settings } from "./settings.js";

/** A branch mismatch that recurs this often is permanent. */
const MAX_BRANCH_MISMATCHES = 10;

/** The connection to one namespace of one Temporal server. */
export class Store {
  readonly temporal: Client;
  /** A client on the connection of a worker in this process, for eager workflow start. */
  eager?: Client;
  readonly codec: Codec;
  readonly namespace: string;
  readonly taskQueue: string;
  readonly longPolls: LongPollPool;

  private constructor(
    readonly settings: Settings,
    readonly connection: RetryingConnection,
  ) {
    ({ codec: this.codec, namespace: this.namespace, taskQueue: this.taskQueue } = settings);
    this.temporal = this.createClient(connection);
    this.longPolls = new LongPollPool(connection, settings.embedded ? Infinity : MAX_LONG_POLLS);
  }

  static async open(settings: Settings): Promise<Store> {
    return new Store(settings, await openConnection(settings));
  }

  get service(): Connection["workflowService"] {
    return this.connection.workflowService;
  }

  createClient(connection: ConnectionLike): Client {
    return new Client({ connection, namespace: this.namespace, dataConverter: { payloadCodecs: [this.codec] } });
  }

  /** Makes every call of `operation` through this store reject with `signal.reason` once `signal` aborts. */
  withSignal<T>(signal: AbortSignal | undefined, operation: () => Promise<T>): Promise<T> {
    return signal ? this.connection.withAbortSignal(signal, operation) : operation();
  }

  /** `withSignal` for the calls that `source` makes. */
  iterateWithSignal<T>(signal: AbortSignal | undefined, source: AsyncGenerator<T>): AsyncGenerator<T> {
    const next = source.next.bind(source);
    return signal ? Object.assign(source, { next: () => this.withSignal(signal, next) }) : source;
  }

  /** Runs the long poll `request`, retrying transient gRPC errors every 250 ms until an abort, a deadline or `close()`. */
  longPollWithRetry<T>(request: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.withSignal(signal, async () => {
      for (let mismatches = 0; ;) {
        try {
          return await request();
        } catch (error) {
          const isTransient = isBranchMismatch(error)
            ? ++mismatches <= MAX_BRANCH_MISMATCHES
            : isTransientGrpcError(error);
          if (!isTransient || !isGrpcServiceError(error)) throw error;
          await this.connection.waitBeforeRetry(250, error);
        }
      }
    });
  }

  /** Pending calls reject. */
  close(): Promise<void> {
    return this.connection.close();
  }
}
