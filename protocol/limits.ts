const KB = 1024;
const MB = 1024 * KB;

/** Every size that the engine bounds. Most follow from Temporal's: 2 MB a payload, 4 MB a task, 50 MB a history. */
export const limits = {
  idLength: 200,
  /** PostgreSQL's columns for workflow ids and task queues count characters, and Temporal's own limit counts bytes. */
  workflowId: { characters: 255, bytes: 1000 },
  toolsPerRequest: 128,
  callsPerTurn: 500,
  subAgentDepth: 5,
  /** Dispatches of one call that did not start, before it ends as unavailable. */
  redispatches: 100,
  /** The history at which a deferred call fails its run. */
  deferral: { events: 40_000, bytes: 40 * MB },
  defaultTurns: 100,
  /** The number of compacted calls that `step.calls` still lists individually. */
  compactedCalls: 5000,
  /** Consecutive corrections sent to the model. */
  repairs: 2,
  /** Larger payloads go to `storage`. */
  inlinePayload: 64 * KB,
  input: { stored: 64 * MB, inline: 1 * MB },
  result: { stored: 32 * MB, inline: 1 * MB, inlinePerTurn: 16 * MB },
  /** Without `storage`, a context window must leave room in one history for a turn and for growth. */
  inlineWindow: 20 * MB,
  context: 256 * KB,
  steer: 32 * KB,
  vote: 16 * KB,
  evidence: 32 * KB,
  /** The result that a tool key keeps for its duplicates. */
  keyedResult: 256 * KB,
  /** In characters, of a tool's `key` or a limit's. */
  keyLength: 1000,
  edit: 256 * KB,
  /** Larger pending requests are read from the journal, so that visibility responses stay small. */
  inboxMemo: 16 * KB,
  shownDoubts: 10,
  workerConcurrency: 2000,
  unknownAgentTimeout: "5 minutes",
  reply: 600 * KB,
  /** Of one reply. Lengths are in characters. */
  warnings: { count: 10, length: 500 },
  sources: { count: 100, length: 1000 },
  /** One request to the console. */
  consoleBody: 1 * MB,
  /** The characters of one result that are sent to the model. */
  shownResult: 100_000,
  /** The bytes that one source of commands may send from one workflow task. */
  perTask: 512 * KB,
  /** Characters; each takes at most 3 bytes. */
  windowChunk: { inline: 330_000, stored: 4_000_000 },
  /** Stays inline, so that heartbeats never write blobs. */
  live: 48 * KB,
  rollover: { events: 4000, historyBytes: 8 * MB, journalBytes: 64 * MB },
  /** Clients reject messages to a run whose history is this large. Temporal's own limits are 10,000 signals and 50 MB. */
  signalBackpressure: { events: 9000, bytes: 32 * MB },
  /** A run cannot continue as new while a sub-agent is open, and each sub-agent turn adds about 9 events. */
  delegationEvents: 24_000,
  /** The bytes of unread messages that `RunState` holds. */
  inbox: 256 * KB,
  eventData: 256 * KB,
  /** The history size above which the queue of one event key refuses events. */
  eventQueue: 1.5 * MB,
  /** The number of event ids that the queue of one key keeps for deduplication. */
  rememberedEvents: 10_000,
  keysPerWait: 20,
  waitState: 32 * KB,
  /** Without `storage`. */
  waitsPerTurn: 768 * KB,
  /** `obsoleteBytes` is the part of a keyed workflow's history that its next execution would not need. */
  keyedRollover: { events: 2000, obsoleteBytes: 256 * KB, inputBytes: 1.9 * MB },
  /** The number of message ids that a session keeps for deduplication. */
  rememberedMessages: 2000,
  batch: { items: 250_000, file: 256 * MB, concurrency: 1000, pageItems: 250, inlineOutput: 1 * KB, comparedJobs: 20 },
  /** `calls` and `bytes` are of one provider's batch. A job's state holds its open calls, and in full those that a budget delays. */
  batchApi: { calls: 2000, bytes: 50 * MB, answer: 1 * MB, openCalls: 20_000, openCallsWithBudget: 5000 },
} as const;
