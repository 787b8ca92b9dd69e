// Schemas of the response bodies, for the OpenAPI document. Each is checked against the type that it documents.

import { z } from "zod";
import type {
  Approval,
  ApprovalRecord,
  Compensation,
  InDoubtCall,
  ItemResult,
  JobSummary,
  LimitStatus,
  QueuedEvent,
  RunDescription,
  RunEvent,
  RunSummary,
  Schedule,
  ToolKey,
  VoteResult,
} from "../../client/index.js";
import { KEY_STATUSES } from "../../protocol/format-rules.js";
import { HTTP_STATUS_BY_CODE } from "../errors.js";
import { CALL_OUTCOMES, ITEM_STATUSES, RUN_STATUSES } from "./enums.js";
import { exactSchema } from "./exact-schema.js";
import { json } from "./request-schemas.js";
import type { ConsoleStatus, ErrorResponse, HttpErrorCode, ListResponse } from "./types.js";

const timestamp = z.iso.datetime();
const milliseconds = z.number().describe("In milliseconds.");

const roles = z.array(z.string());
const rootRun = z.object({ runId: z.string(), agent: z.string() });
const user = z.object({ id: z.string(), roles: roles.optional() });

const failure = z.object({
  code: z.enum([
    "model_error",
    "tool_error",
    "invalid_output",
    "budget_exceeded",
    "cancelled",
    "engine_error",
    "key_conflict",
  ]),
  message: z.string(),
});

const usage = z.object({
  turns: z.number(),
  inputTokens: z.number(),
  outputTokens: z.number(),
  estimatedTokens: z
    .number()
    .optional()
    .describe("How many of the tokens are estimates, because a host reported no usage."),
  usd: z.number().optional(),
});

const callRef = z.object({ runId: z.string(), callId: z.string() });
const compensatedCall = callRef.extend({ tool: z.string() });

const limitUsage = z.object({
  name: z.string(),
  key: z.string().optional(),
  max: z.number(),
  period: milliseconds,
  used: z.number(),
});

const stage = z.object({ roles: roles.optional(), quorum: z.int().optional() });

const policy = stage.extend({
  stages: z.array(stage).optional(),
  evidence: json.optional(),
  expiresIn: milliseconds.optional(),
  escalate: z.object({ after: milliseconds, roles }).optional(),
  since: timestamp.optional(),
  editable: z.boolean().optional(),
  allowSelf: z.boolean().optional(),
  summary: z.string().optional(),
});

const vote = z.object({
  decision: z.enum(["approve", "deny"]),
  user,
  at: timestamp,
  note: z.string().optional(),
  answer: z.string().optional(),
});

const blockingInDoubtCall = z.object({
  id: z.string().optional(),
  runId: z.string(),
  callId: z.string(),
  tool: z.string(),
  args: json,
  reason: z.string(),
  seen: z
    .literal(true)
    .optional()
    .describe("A different call was approved since, so this blocks only an identical one."),
  cleared: z.literal(true).optional(),
  applied: z
    .literal(true)
    .optional()
    .describe("It was resolved as applied, so an identical call would take effect twice."),
  roles: roles.optional(),
});

const baseResolution = z.object({
  outcome: z.enum(CALL_OUTCOMES),
  by: z.enum(["verify", "worker", "person"]),
  at: timestamp,
  user: user.optional(),
  note: z.string().optional(),
});

export const inDoubtCall = exactSchema<InDoubtCall>()(
  z.object({
    id: z.string(),
    runId: z.string(),
    agent: z.string(),
    root: rootRun.optional(),
    callId: z.string(),
    tool: z.string(),
    args: json,
    reason: z.string(),
    idempotencyKey: z.string().describe("What the tool received as `ctx.idempotencyKey`."),
    at: timestamp,
    roles: roles.optional().describe("The roles that may resolve it. If absent, operators may."),
    resolution: baseResolution.extend({ result: json.optional(), contradicts: baseResolution.optional() }).optional(),
  }),
);

export const approval = exactSchema<Approval>()(
  z.object({
    id: z.string(),
    runId: z.string(),
    agent: z.string(),
    root: rootRun.optional(),
    callId: z.string(),
    tool: z.string(),
    args: json,
    policy,
    earlierPolicies: z.array(policy).optional(),
    votes: z.array(vote),
    stage: z.object({ number: z.int(), count: z.int() }).optional().describe("The stage that the request is at."),
    evidence: json.optional(),
    previousEvidence: json.optional().describe("The evidence of the request that this one replaces, if it differs."),
    limit: limitUsage.extend({ amount: z.number() }).optional().describe("The limit that the call would exceed."),
    requestedBy: user.optional(),
    requestedAt: timestamp,
    expiresAt: timestamp.optional(),
    escalatedAt: timestamp.optional(),
    doubts: z.array(blockingInDoubtCall).optional().describe("Earlier calls of this tool that may have taken effect."),
    moreDoubts: z.int().optional().describe("The number of such calls that `doubts` omits."),
    schema: z.record(z.string(), json).optional().describe("The tool's JSON Schema, if the arguments are editable."),
    replaces: z.string().optional(),
    proposedArgs: json.optional().describe("The model's original arguments, if an approver edited them."),
    question: z.object({ text: z.string(), options: z.array(z.string()).optional() }).optional(),
  }),
);

export const approvalRecord = exactSchema<ApprovalRecord>()(
  approval.extend({
    status: z.enum(["pending", "replaced", "approved", "denied", "expired", "cancelled"]),
    replacedBy: z.string().optional(),
  }),
);

export const voteResult = exactSchema<VoteResult>()(
  z.object({
    status: z.enum(["approved", "denied", "counted", "unconfirmed"]),
    approvalId: z.string().describe("The approval request that the vote applies to. An edit creates a new id."),
  }),
);

export const runSummary = exactSchema<RunSummary>()(
  z.object({
    id: z.string(),
    agent: z.string(),
    status: z.enum(RUN_STATUSES),
    startedAt: timestamp,
    endedAt: timestamp.optional(),
    inDoubtCount: z.int().optional().describe("The number of unresolved in-doubt calls, if there are any."),
  }),
);

export const compensation = exactSchema<Compensation>()(
  z.object({
    runId: z.string().describe("The compensation's own run."),
    status: z.enum(RUN_STATUSES),
    reason: z.enum(["requested", "failed", "cancelled", "denied"]),
    user: user.optional(),
    undone: z.array(compensatedCall),
    notUndone: z.array(compensatedCall.extend({ reason: z.enum(["unsupported", "failed", "pending"]) })),
    error: failure.optional(),
  }),
);

export const toolKey = exactSchema<ToolKey>()(
  z.object({
    tool: z.string(),
    key: z.string(),
    status: z.enum(KEY_STATUSES),
    holder: callRef
      .extend({ since: timestamp, inDoubtId: z.string().optional() })
      .optional()
      .describe("The call that holds the key or has used it."),
    args: json.optional(),
    result: json.optional(),
    expiresAt: timestamp.optional(),
    waiters: z.array(callRef),
    releases: z.array(
      callRef.extend({
        reason: z.enum(["released", "compensated", "expired"]),
        at: timestamp,
        user: user.optional(),
        note: z.string().optional(),
      }),
    ),
  }),
);

export const limitStatus = exactSchema<LimitStatus>()(
  limitUsage.extend({
    reservations: z.array(callRef.extend({ amount: z.number() })).describe("`used` includes their amounts."),
  }),
);

export const runDescription = exactSchema<RunDescription>()(
  runSummary.omit({ inDoubtCount: true }).extend({
    usage,
    approvals: z.array(approval),
    inDoubtCalls: z.array(inDoubtCall),
    waits: z.array(
      z.object({
        runId: z.string(),
        callId: z.string(),
        tool: z.string(),
        type: z.enum(["event", "time", "answer", "key"]),
        holder: callRef.optional(),
        keys: z.array(z.string()).optional(),
        until: timestamp.optional(),
      }),
    ),
    user: user.optional(),
    output: json.optional(),
    error: failure.optional(),
    key: z.string().optional(),
    parentId: z.string().optional(),
    sessionId: z.string().optional(),
    compensation: compensation.optional(),
    compensatedRunId: z.string().optional(),
  }),
);

/** The fields that all events have. `type` is any string, because later releases add event types. */
export const eventEnvelope = exactSchema<Omit<RunEvent, "type"> & { type: string }>()(
  z.object({ type: z.string(), runId: z.string(), cursor: z.string(), at: timestamp }),
).loose();

export const queuedEvent = exactSchema<QueuedEvent>()(
  z.object({ key: z.string(), data: json, sentAt: timestamp, expiresAt: timestamp }),
);

export const jobSummary = exactSchema<JobSummary>()(
  z.object({
    id: z.string(),
    agent: z.string(),
    batch: z.string().optional(),
    schedule: z.string().optional(),
    status: z.enum(RUN_STATUSES),
    progress: z.object({
      total: z.int(),
      pending: z.int(),
      running: z.int(),
      waiting: z.int(),
      completed: z.int(),
      failed: z.int(),
      skipped: z.int(),
    }),
    usage,
    concurrency: z.int().optional(),
    budget: z.object({ turns: z.number(), tokens: z.number(), usd: z.number(), time: milliseconds }).partial(),
    startedAt: timestamp,
    endedAt: timestamp.optional(),
    error: failure.optional(),
  }),
);

export const itemResult = exactSchema<ItemResult>()(
  z.object({
    index: z.int(),
    key: z.string(),
    runId: z.string(),
    status: z.enum(ITEM_STATUSES),
    output: json.optional(),
    error: failure.optional(),
    openRunId: z.string().optional(),
    inDoubtCalls: z.array(inDoubtCall).optional(),
    notAppliedCalls: z.array(inDoubtCall).optional(),
  }),
);

export const schedule = exactSchema<Schedule>()(
  z.object({
    id: z.string(),
    agent: z.string(),
    batch: z.string().optional(),
    input: json.optional(),
    cron: z.string().optional(),
    timezone: z.string().optional(),
    every: milliseconds.optional(),
    overlap: z.enum(["skip", "allow", "buffer"]),
    paused: z.boolean(),
    next: z.array(timestamp),
    lastStartedAt: timestamp.optional(),
  }),
);

export const consoleStatus = exactSchema<ConsoleStatus>()(z.object({ user, operator: z.boolean(), workers: z.int() }));

export const error = exactSchema<ErrorResponse>()(
  z.object({
    error: z.object({ code: z.enum(Object.keys(HTTP_STATUS_BY_CODE) as HttpErrorCode[]), message: z.string() }),
  }),
);

export const started = z.object({ id: z.string() });
export const ok = z.object({ ok: z.literal(true) });

const list = exactSchema<ListResponse<unknown>>()(
  z.object({ items: z.array(json), more: z.boolean().describe("Whether `limit` truncated `items`.") }),
);

export const createListSchema = <Item>(item: z.ZodType<Item>): z.ZodType<ListResponse<Item>> =>
  list.extend({ items: z.array(item) });
