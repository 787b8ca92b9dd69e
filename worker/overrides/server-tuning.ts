// Settings of the embedded server. `PERDURE_DEBUG` keeps them: they hide no diagnostics, and the server may be shared.
import { searchAttributeFlags } from "../search-attributes.js";

/** How long a change to a namespace takes to reach every service of the server. */
export const NAMESPACE_REFRESH_MS = 250;

const UNLIMITED = 100_000;

export const dynamicConfig = {
  "system.enableActivityEagerExecution": true,
  "system.enableEagerWorkflowStart": true,
  // The default, 20, adds up to 50 ms to every task dispatch.
  "history.transferProcessorMaxPollRPS": 2000,
  "history.timerProcessorMaxPollRPS": 2000,
  "history.visibilityProcessorMaxPollRPS": 2000,
  // Queues the tasks of a busy workflow, such as a large job. By default they time out on its lock, and back off.
  "history.taskSchedulerEnableExecutionQueueScheduler": true,
  // Ends a frozen worker's polls before its activities time out, so workers need no poll proxy.
  "matching.longPollExpirationInterval": "6s",
  "matching.numTaskqueueReadPartitions": 1,
  "matching.numTaskqueueWritePartitions": 1,
  "system.namespaceCacheRefreshInterval": `${NAMESPACE_REFRESH_MS}ms`,
  // The development server's default reads the cluster's metadata about ten times for each run. That never changes: with
  // SQL visibility, registering a search attribute only adds an alias to a namespace.
  "system.forceSearchAttributesCacheRefreshOnRead": false,

  // These rate limits isolate tenants, and the embedded server has only one.
  "frontend.rps": UNLIMITED,
  "frontend.namespaceRPS": UNLIMITED,
  "frontend.namespaceRPS.visibility": UNLIMITED,
  "frontend.namespaceCount": UNLIMITED,
  "frontend.persistenceMaxQPS": UNLIMITED,
  "history.rps": UNLIMITED,
  "history.persistenceMaxQPS": UNLIMITED,
  "matching.rps": UNLIMITED,
  "matching.persistenceMaxQPS": UNLIMITED,

  // The HTTP API has no authentication and cannot be disabled, and any web page can post to loopback.
  "frontend.httpAllowedHosts": ["nobody.invalid"],
};

export const serverFlags: string[] = [
  ...["--sqlite-pragma", "journal_mode=WAL"],
  ...Object.entries(dynamicConfig).flatMap(([key, value]) => [
    "--dynamic-config-value",
    `${key}=${JSON.stringify(value)}`,
  ]),
];

/** Flags that make any `temporal server start-dev` behave as the embedded server does. */
export const tuningFlags: string[] = [...serverFlags, ...searchAttributeFlags];
