import { ApplicationFailure, CancelledFailure } from "@temporalio/common";
import { findBatchEntry, type ResolvedModel } from "../../agent/model-list.js";
import type { LoadedAgent } from "../../agent/validate-agent.js";
import type { ActivityScope, ConversationPosition, ModelRecord } from "../../protocol/activities.js";
import type { BatchStep } from "../../protocol/batch-api.js";
import type { ContextWindow } from "../../protocol/context-window.js";
import { type Failure, getErrorMessage } from "../../protocol/errors.js";
import type { Entry } from "../../protocol/events.js";
import { limits } from "../../protocol/limits.js";
import type { Conversation } from "../conversation-cache.js";
import { type HeartbeatSender, withHeartbeat } from "../heartbeat.js";
import { createJournalRecord, createRunContext, type Services } from "../services.js";
import { createUnknownAgentFailure, deferActivity, describeAgent } from "../unknown-agent.js";
import { ModelAdmission } from "./admission.js";
import { buildBatchRequest, describePooledCall, readBatchAnswer } from "./batch-step.js";
import { compactContext } from "./compact.js";
import { classifyModelError, type ModelErrorInfo } from "./failures.js";
import type { ModelSelector } from "./fallback.js";
import { generateResponse } from "./generate.js";
import { getQuestionAttachments, sendWithOmissions } from "./omissions.js";
import { parseResponse, type Turn } from "./parse-response.js";
import { listTextSuspects } from "./rejected-text.js";
import { buildRequest } from "./request.js";
import { getResponseFormat } from "./response-format.js";
import { TextStreamer } from "./text-streamer.js";
import { resolveTurnConfig, type TurnConfig } from "./turn-config.js";

/** Rebuilds the conversation, calls the model, and returns its response with dispatch options for each tool call. */
export function callModel(
  services: Services,
  scope: ActivityScope,
  position: ConversationPosition,
  step?: BatchStep,
): Promise<ModelRecord> {
  return withHeartbeat(async (heartbeat) => {
    const { events, ...rest } = await executeTurn(services, scope, position, heartbeat, step);
    const budget = services.registry.agents.get(scope.agent)?.budget;
    return { ...createJournalRecord(services, scope, events), ...rest, budget };
  });
}

/** One attempt of the model activity. */
interface Attempt {
  modelSelector: ModelSelector;
  agent: LoadedAgent;
  entry: ResolvedModel;
  window: ContextWindow;
  heartbeat: HeartbeatSender;
  summarize(): Promise<Entry | undefined>;
  startTime: number;
}

const createFailedTurn = (failure: Failure): Turn => ({ events: [], failure });

async function executeTurn(
  services: Services,
  scope: ActivityScope,
  position: ConversationPosition,
  heartbeat: HeartbeatSender,
  step?: BatchStep,
): Promise<Turn> {
  const startTime = performance.now();
  const agent = services.registry.agents.get(scope.agent);
  if (!agent) {
    deferActivity(services, describeAgent(scope.agent));
    return createFailedTurn(createUnknownAgentFailure(services, scope.agent));
  }
  const [runMetadata, conversation] = await Promise.all([
    services.conversationCache.getRunMetadata(),
    services.conversationCache.getConversation(position),
  ]);
  const { window } = conversation;
  const { quotas, modelSelector } = services;
  const admission = new ModelAdmission(quotas, runMetadata.priority ?? "normal", heartbeat.signal);
  const callOptions = { signal: heartbeat.signal, admission, trace: scope.trace, runId: runMetadata.runId };
  const answer = step?.type === "parse" ? step.answer : undefined;
  const batchEntry = step && findBatchEntry(agent.models, answer?.model);
  const entry = batchEntry ?? modelSelector.selectModel(agent, heartbeat.details?.retrying);
  const { model } = entry;
  const summarize = (): Promise<Entry | undefined> => compactContext(entry, agent, window, callOptions);
  const attempt: Attempt = { modelSelector, agent, entry, window, heartbeat, summarize, startTime };

  let turnConfig: TurnConfig;
  try {
    turnConfig = await resolveTurnConfig(agent, model, window, createRunContext(services, runMetadata, scope));
  } catch (error) {
    return createFailedTurn({
      code: "engine_error",
      message: `Agent "${scope.agent}" could not prepare its turn: ${getErrorMessage(error)}`,
    });
  }
  if (batchEntry && step.type === "parse") {
    return (
      readBatchAnswer(entry, buildBatchRequest(entry, agent, turnConfig, window).request, step)
        .then((response) => parseResponse(services, agent, turnConfig, window.turn + 1, response))
        // The direct path knows what to do about an empty, refused or oversized response.
        .catch(() => executeTurn(services, scope, position, heartbeat))
    );
  }
  if (!services.store.codec.hasStorage && conversation.bytes > limits.inlineWindow) {
    return handleModelError(
      {
        kind: "overflow",
        message: `The context is ${conversation.bytes} bytes, and the limit without \`storage\` is ${limits.inlineWindow}. Set \`storage\`.`,
      },
      attempt,
    );
  }
  try {
    const summary = shouldCompact(agent, conversation) && (await summarize().catch(ignoreUnlessDeferred));
    if (summary) return { events: [summary] };
    if (batchEntry) return describePooledCall(entry, buildBatchRequest(entry, agent, turnConfig, window));
    using streamer = runMetadata.stream ? new TextStreamer(heartbeat, window.turn + 1) : undefined;
    const hasResponseFormat = getResponseFormat(model, turnConfig) !== undefined;
    const response = await sendWithOmissions(model, window, hasResponseFormat, async (omissions) => {
      const { request, setting } = buildRequest(entry, agent, turnConfig, window, omissions);
      const options = { ...callOptions, onText: streamer?.setText };
      return { ...(await generateResponse(entry, request, options)), model, setting };
    });
    response.warnings.push(...modelSelector.recordSuccess(agent, entry));
    return await parseResponse(services, agent, turnConfig, window.turn + 1, response);
  } catch (error) {
    return handleModelError(classifyModelError(error), attempt);
  }
}

/** The context still fits, so the turn can proceed if summarization fails. */
function ignoreUnlessDeferred(error: unknown): undefined {
  if (classifyModelError(error).kind === "deferred") throw error;
}

function shouldCompact({ options: { compaction } }: LoadedAgent, { window, bytes }: Conversation): boolean {
  const { afterTokens } = compaction || {};
  if (!afterTokens || window.justCompacted) return false;
  // Before the first response there is no token count, so estimate 4 bytes per token.
  return (window.tokens || bytes / 4) >= afterTokens;
}

/** Compacts the context, or throws so that Temporal retries the activity, or returns a failed turn. */
async function handleModelError(errorInfo: ModelErrorInfo, attempt: Attempt): Promise<Turn> {
  const { modelSelector, agent, entry, window, heartbeat, summarize, startTime } = attempt;
  if (heartbeat.signal.aborted)
    throw heartbeat.isShutdown ? createRetryFailure(1) : new CancelledFailure("The model call was cancelled.");
  if (errorInfo.kind === "deferred") throw createRetryFailure(errorInfo.delay ?? 1, "ModelDeferred");
  if (errorInfo.kind === "overflow" && agent.options.compaction !== false) {
    try {
      const summary = await summarize();
      if (summary) return { events: [summary] };
    } catch (error) {
      const { kind, cause, message, delay } = classifyModelError(error);
      const summaryError = {
        kind: kind === "overflow" ? "permanent" : kind,
        message: `The context is too long, and its summary failed: ${message}`,
        cause,
        delay,
      } as const;
      return handleModelError(summaryError, attempt);
    }
  }
  const mayBeAttachment = !window.wasRejected && getQuestionAttachments(window).length > 0;
  if (errorInfo.isRejection || (errorInfo.kind === "overflow" && mayBeAttachment)) {
    const mayBeText =
      !window.wasRejected && listTextSuspects({ ...window, rejectedCount: window.messages.length }).length > 0;
    const hint = "If the cause is an attachment or earlier text, a retry or the next message continues without it.";
    const message = mayBeAttachment || mayBeText ? `${errorInfo.message}\n${hint}` : errorInfo.message;
    return { events: [{ type: "_rejected" }], failure: { code: "model_error", message } };
  }
  const retrying = modelSelector.recordFailure(
    agent,
    entry,
    errorInfo,
    Math.ceil(performance.now() - startTime),
    heartbeat.details?.retrying,
  );
  if (!retrying)
    return createFailedTurn({ code: "model_error", message: modelSelector.describeFailure(agent, errorInfo) });
  heartbeat.sendDetails({ turn: window.turn + 1, retrying });
  throw createRetryFailure(retrying.delay);
}

const createRetryFailure = (nextRetryDelay: number, type = "ModelRetry"): ApplicationFailure =>
  ApplicationFailure.create({
    message: "The model call will be retried.",
    type,
    nextRetryDelay,
    category: "BENIGN",
  });
