// Configures the Temporal SDK's worker. Importing this file loads the SDK's native module.
import { type ActivityInboundCallsInterceptor, NativeConnection, Worker, type WorkerOptions } from "@temporalio/worker";
import { createActivities } from "../activities/index.js";
import type { Services } from "../activities/services.js";
import { UnreadableWorkflowMonitor } from "../activities/storage/unreadable-workflows.js";
import { createWorkerCodec } from "../activities/storage/worker-codec.js";
import { limits } from "../protocol/limits.js";
import { isLoopback } from "../protocol/loopback.js";
import type { WorkerSettings } from "./options.js";
import { isDebugMode } from "./overrides/debug-mode.js";
import { extendFetchTimeouts } from "./overrides/fetch-timeouts.js";
import { OptimizedWorker } from "./overrides/optimized-worker.js";
import { startPollProxy } from "./overrides/poll-proxy.js";
import { getRuntime, withRuntime } from "./overrides/runtime.js";
import { getWorkflowBundle } from "./overrides/workflow-bundle.js";

/** A model may send nothing for 15 minutes. A tool's body replaces this with its own `timeout`. */
const ACTIVITY_IDLE_TIMEOUT_MS = 15 * 60_000;

const fetchTimeoutInterceptor: ActivityInboundCallsInterceptor = {
  execute: (input, next) => extendFetchTimeouts(ACTIVITY_IDLE_TIMEOUT_MS, () => next(input)),
};

/** Connects to Temporal and creates the SDK's worker. `cleanup` takes ownership of the connection. */
export async function createTemporalWorker(
  services: Services,
  { concurrency = limits.workerConcurrency, metrics, pollProxy }: WorkerSettings,
  cleanup: AsyncDisposableStack,
): Promise<{ worker: Worker; connection: NativeConnection }> {
  const { settings } = services.store;
  const { address, tls, apiKey, namespace } = settings;
  const needsProxy = pollProxy ?? !(settings.embedded || process.env.PERDURE_POLL_PROXY === "0");
  const proxy = needsProxy ? cleanup.use(await startPollProxy(settings)) : undefined;
  const workflowBundle = await getWorkflowBundle();
  const runtime = getRuntime(metrics);
  const connection = await withRuntime(runtime, () =>
    NativeConnection.connect({
      address,
      tls,
      apiKey,
      ...proxy?.connectionOptions,
      metadata: { "temporal-namespace": namespace, ...proxy?.connectionOptions.metadata },
      grpcCompression: isLoopback(address) ? { codec: "none" } : undefined,
    }),
  );
  cleanup.defer(() => connection.close());
  const unreadableWorkflows = cleanup.use(new UnreadableWorkflowMonitor(services.store));
  const options = { ...buildWorkerOptions(services, concurrency, unreadableWorkflows), connection, workflowBundle };
  const worker = await withRuntime(runtime, () => (isDebugMode() ? Worker : OptimizedWorker).create(options));
  return { worker, connection };
}

function buildWorkerOptions(
  services: Services,
  concurrency: number,
  unreadableWorkflows: UnreadableWorkflowMonitor,
): WorkerOptions {
  const { namespace, taskQueue, codec, settings } = services.store;
  // Temporal Cloud bills heartbeats.
  const heartbeatThrottleMs = isLoopback(settings.address) ? 100 : 1000;
  return {
    namespace,
    taskQueue,
    activities: createActivities(services, unreadableWorkflows),
    interceptors: { activity: [() => ({ inbound: fetchTimeoutInterceptor })] },
    dataConverter: { payloadCodecs: [createWorkerCodec(codec, unreadableWorkflows)] },
    sinks: {
      tracing: {
        runEnded: { fn: (_info, spanId: string, errorCode?: string) => services.runSpans.end(spanId, errorCode) },
      },
    },
    // After this, reads and model calls are cancelled and retried on another worker. Writes run to completion.
    shutdownGraceTime: "2s",
    // How long a dead worker's workflow tasks wait before another worker may take them.
    stickyQueueScheduleToStartTimeout: "2s",
    maxCachedWorkflows: 300,
    // A task that finds no open poll costs the server one more write. Each poll holds a slot, as does an eager start.
    maxConcurrentWorkflowTaskPolls: 24,
    maxConcurrentWorkflowTaskExecutions: 64,
    maxConcurrentActivityTaskExecutions: concurrency,
    maxEagerActivityReservationsPerWorkflowTask: 16,
    maxHeartbeatThrottleInterval: heartbeatThrottleMs,
    defaultHeartbeatThrottleInterval: heartbeatThrottleMs,
  };
}
