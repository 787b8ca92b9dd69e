// The messages that the model receives in place of a tool's own result. Each states whether the tool ran.
import { appendNote } from "./content.js";
import type { CallResult, NotRunStatus, ToolCall, ToolCompleted } from "./events.js";

const NOT_EXECUTED_MESSAGES: Record<NotRunStatus, string> = {
  invalid: "This call is invalid, so nothing ran.",
  blocked: "A rule blocked this call, so nothing ran.",
  denied: "A person denied this call, so nothing ran.",
  expired: "Nobody approved this call before its request expired, so nothing ran.",
  cancelled: "This call was cancelled, so nothing ran.",
};

export const TOOL_RESULT_MESSAGES = {
  threw: "The tool failed with an internal error.",
  unavailable: "The tool is unavailable for now, and nothing happened.",
  lost: "The worker was lost during this call, so it may or may not have run.",
  interrupted: "This call was interrupted, so it may or may not have run.",
  abandoned: "This call was cancelled before it answered. It changed nothing.",
  safepoint: "This call was cancelled, and stopped at a safe point.",
  earlierAttempt: "An earlier attempt at this call may or may not have run, and it was not tried again.",
  unfinishedWait: "This call ran and began to wait, but it was stopped before its outcome was known.",
  doubtful: "It may have taken effect. Do not assume either way; another call of this tool will wait for a person.",
  applied: "This call took effect, but its result is not known.",
  notApplied: "This call failed, and a check has confirmed that it did not take effect.",
  withheld: "The tool ran, but its result was withheld because a check on it failed.",
  unstorable: "The tool ran, but what it returned cannot be stored as JSON.",
  duplicate: "An earlier call had already done this, so it was not done again. This is that call's result.",
  empty: "The tool finished and returned nothing.",
} as const;

export const createNotExecutedResult = (status: NotRunStatus, detail?: string): CallResult => ({
  status,
  content: detail ? `${NOT_EXECUTED_MESSAGES[status]} ${detail}` : NOT_EXECUTED_MESSAGES[status],
});

export const ALREADY_APPLIED: CallResult = {
  status: "cancelled",
  code: "duplicate",
  content: "This call repeats an earlier one that is now known to have taken effect, so nothing ran. Do not repeat it.",
};

export const DUPLICATE_IN_RESPONSE: CallResult = {
  status: "blocked",
  code: "duplicate",
  content:
    "This call is a duplicate of an earlier one in the same response, so nothing ran. Only the first was made. If you need its effect twice, call it again after that one's result.",
};

export const SUB_AGENT_RESULT_DELETED: CallResult = {
  status: "error",
  code: "unstorable",
  content:
    "The sub-agent finished its task, but its run was deleted before its result was read. Do not repeat the task.",
};

export const createToolCompletedEntry = (call: ToolCall, result: CallResult, doubtful = false): ToolCompleted => ({
  type: "tool.completed",
  callId: call.id,
  name: call.name,
  ...result,
  ...(doubtful && { doubtful, content: appendNote(result.content, TOOL_RESULT_MESSAGES.doubtful), json: undefined }),
});
