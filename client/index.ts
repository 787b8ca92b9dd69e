// `perdure/client`: all that a web app needs. It loads neither the worker nor its native module.
export type { Approval, Vote } from "../protocol/approval.js";
export type { BatchApiOptions } from "../protocol/batch-api.js";
export type { Budget, Pricing, Usage } from "../protocol/budget.js";
export { type Attachment, type Content, file, image, type Json, type User } from "../protocol/content.js";
export {
  ApprovalError,
  type ApprovalErrorCode,
  FatalError,
  PerdureError,
  type PerdureErrorCode,
  RetryableError,
  RunError,
  type RunErrorCode,
  ToolError,
} from "../protocol/errors.js";
export type { ProviderCall, RunEvent, StoredEvent, ToolCall, ToolStatus } from "../protocol/events.js";
export type { Doubt } from "../protocol/in-doubt-calls.js";
export type { CallOutcome, InDoubtCall, Resolution } from "../protocol/in-doubt-record.js";
export type { BatchItem, ItemResult, JobProgress } from "../protocol/job.js";
export type { ApprovalPolicy, ApprovalStage } from "../protocol/policy.js";
export type { Priority } from "../protocol/priority.js";
export type { RunStatus } from "../protocol/run.js";
export type { Duration } from "../protocol/time.js";
export type { Effect, InDoubtOptions } from "../protocol/tool-call.js";
export type { AnswerOutcome, SuspendedCall, WaitOutcome } from "../protocol/wait.js";
export type { EncryptionKey } from "../store/cipher.js";
export { dataConverter } from "../store/data-converter.js";
export type { JobStatus, JobSummary } from "../store/jobs.js";
export type { RunSummary } from "../store/runs.js";
export type { ConnectionOptions } from "../store/settings.js";
export type { Storage } from "../store/storage.js";
export type { ApprovalFilter, ApprovalRecord, Approvals } from "./approvals.js";
export type { KeyFilter, LimitStatus, ReleaseKeyOptions, ToolKey } from "./claims.js";
export { type Client, connect } from "./client.js";
export type { CompensateOptions, Compensation } from "./compensation.js";
export type { RunDescription } from "./describe.js";
export type { EventOptions } from "./events.js";
export type { InDoubtCalls, InDoubtFilter, ResolveOptions } from "./in-doubt-calls.js";
export type { Job } from "./job.js";
export type { JobFilter, JobOptions } from "./jobs.js";
export type { RunFilter } from "./list-runs.js";
export type { Run, RunResult } from "./run.js";
export type { Overlap, ScheduleOptions } from "./schedule-spec.js";
export type { Schedule, Schedules } from "./schedules.js";
export type { QueuedEvent, SendEventOptions } from "./send-event.js";
export type { Reply, Session, SessionOptions } from "./session.js";
export type { StartOptions } from "./start.js";
export type { TranscriptMessage } from "./transcript.js";
export type { VoteOptions, VoteResult } from "./vote.js";
