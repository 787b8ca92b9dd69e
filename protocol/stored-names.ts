// The names that Temporal stores. Open runs and old histories refer to them, so a value here never changes.

/** Maps each activity's name in code to its type in history. */
export const activityTypes = {
  initializeRun: "begin",
  recordEntries: "record",
  copyWindow: "copyWindow",
  checkToolServers: "checkToolServers",
  readBacklog: "openBacklog",
  saveWindow: "saveWindow",
  saveBacklog: "saveBacklog",
  callModel: "callModel",
  callTool: "callTool",
  /** The same code as `callTool`. 0.1.0 workers do not have this type, so they cannot run a write without its fence. */
  callFencedTool: "callFencedTool",
  /** Also the same code as `callTool`. A worker that does not know waits would run the body again. */
  resumeTool: "resumeTool",
  subscribeToEvents: "subscribeToEvents",
  getRequestTimestamps: "getRequestTimestamps",
  sendClaimRequests: "sendClaimRequests",
  requestClaims: "requestClaims",
  inspectClaims: "inspectClaims",
  startCompensation: "startCompensation",
  markCompensatedKeys: "markCompensatedKeys",
  planCompensation: "planCompensation",
  confirmTimeAdvance: "confirmTimeAdvance",
  verifyCall: "verifyCall",
  sendInDoubtRequests: "sendInDoubtRequests",
  readResolvedCalls: "readResolvedCalls",
  callToolsLocally: "callToolsQuickly",
  authorizeCall: "screenCall",
  getVoteTimestamp: "arrivalOf",
  validateEdit: "checkEdit",
  recordSubAgentResult: "finishDelegation",
  recordWithheldResult: "recordWithheldResult",
  getSubAgentRetryInput: "resumeRun",
  deliverNotification: "notify",
  collectItems: "collectItems",
  validateJob: "checkJob",
  loadItems: "loadItems",
  pollItems: "awaitItems",
  findUnfinishedItems: "unfinishedItems",
  recordJob: "recordJob",
  isJobOpen: "isJobOpen",
  reopenJob: "reopenJob",
  isRunKeyLockLive: "isRunKeyLockLive",
  deliverBatchEnd: "endBatch",
  submitModelBatch: "submitModelBatch",
  findModelBatch: "findModelBatch",
  waitForModelBatch: "waitForModelBatch",
  cancelModelBatch: "cancelModelBatch",
  deliverModelBatch: "deliverModelBatch",
  releaseModelBatch: "releaseModelBatch",
} as const;

export const workflowTypes = {
  run: "perdureRun",
  job: "perdureJob",
  itemPage: "perdureItemPage",
  notify: "perdureNotify",
  scheduled: "perdureScheduled",
  keyed: "perdureKeyed",
  runKeyLock: "perdureRunKeyLock",
  modelBatch: "perdureModelBatch",
} as const;

export const signals = {
  vote: "vote",
  message: "message",
  pause: "pause",
  close: "close",
  report: "report",
  permit: "permit",
  halt: "halt",
  retry: "retry",
  concurrency: "concurrency",
  expectRejoin: "expectRejoin",
  rejoin: "rejoin",
  confirmLock: "confirmLock",
  attemptReport: "attemptReport",
  resolved: "resolved",
  keyedRequest: "request",
  queueReply: "queueReply",
  claimReply: "claimReply",
  batchReply: "batchReply",
  advanceTime: "advanceTime",
} as const;

/** Ids for `patched()`, which selects new behavior where no stored data can. */
export const patches = {
  /** Prefixed, because `invoke` and `ask` record it in custom workflows. */
  shortIds: "perdure-short-ids",
  fencedDispatch: "fenced-dispatch",
  inDoubtRecords: "in-doubt-records",
  rejectAnswer: "reject-answer",
  withheldResult: "withheld-result",
  reportBeforeFailure: "report-before-failure",
  savePagesAtStart: "save-pages-at-start",
  savePagesAtRollover: "save-pages-at-rollover",
  pacedStarts: "paced-starts",
  publishBeforeRollover: "publish-before-rollover",
} as const;

/** Never encrypted, so they hold only names and statuses. */
export const searchAttributes = {
  agent: { name: "PerdureAgent", type: "KEYWORD" },
  status: { name: "PerdureStatus", type: "KEYWORD" },
  asking: { name: "PerdureAsking", type: "BOOL" },
  schedule: { name: "PerdureSchedule", type: "KEYWORD" },
} as const;

/** The search attributes that a run or a job starts with. */
export const buildSearchAttributes = (
  agent: string,
  schedule?: string,
): { key: { name: string; type: "KEYWORD" }; value: string }[] => [
  { key: searchAttributes.agent, value: agent },
  { key: searchAttributes.status, value: "running" },
  ...(schedule ? [{ key: searchAttributes.schedule, value: schedule }] : []),
];
