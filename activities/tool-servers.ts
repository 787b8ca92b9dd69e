// The activities that need an agent's MCP tools. None holds its slot while a server is unavailable.

import { activityInfo } from "@temporalio/activity";
import { ApplicationFailure } from "@temporalio/common";
import type { ActivityScope, ConversationPosition, EditValidation, ModelRecord } from "../protocol/activities.js";
import type { BatchStep } from "../protocol/batch-api.js";
import type { PendingToolCall } from "../protocol/tool-call.js";
import { withHeartbeat } from "./heartbeat.js";
import * as model from "./model/call-model.js";
import { createJournalRecord, type Services } from "./services.js";
import * as tools from "./tool/call-tool.js";
import { deferIfAgentUnknown } from "./unknown-agent.js";

/** Another worker may reach the server. Temporal gives each attempt to the oldest poll, and a worker has ten. */
const MODEL_ATTEMPTS_BEFORE_WAIT = 12;

export async function callModel(
  services: Services,
  scope: ActivityScope,
  position: ConversationPosition,
  step?: BatchStep,
): Promise<ModelRecord> {
  const serverProblem = await findServerProblem(services, scope);
  if (!serverProblem) return model.callModel(services, scope, position, step);
  if (activityInfo().attempt < MODEL_ATTEMPTS_BEFORE_WAIT) throw createRetryFailure(serverProblem, 200);
  return { ...createJournalRecord(services, scope, []), serverProblem };
}

export async function checkToolServers(services: Services, scope: ActivityScope, tool?: string): Promise<void> {
  deferIfAgentUnknown(services, scope);
  const problem = await findServerProblem(services, scope, tool);
  if (problem) throw createRetryFailure(problem, Math.min(250 * activityInfo().attempt, 15_000));
}

/** Rejects the edit instead of waiting, which would hold up the request's other votes. */
export async function validateEdit(
  services: Services,
  scope: ActivityScope,
  call: PendingToolCall,
): Promise<EditValidation> {
  const problem = await findServerProblem(services, scope, call.name);
  if (problem && !services.registry.findTool(scope.agent, call.name))
    return { problem: `The edited arguments cannot be checked until the tool's server is available. ${problem}` };
  return tools.validateEdit(services, scope, call);
}

async function findServerProblem(
  { registry }: Services,
  { agent }: ActivityScope,
  tool?: string,
): Promise<string | undefined> {
  const mcpTools = registry.mcpTools.get(agent);
  return mcpTools && withHeartbeat(() => (tool ? mcpTools.prepareCall(tool) : mcpTools.prepareTurn()));
}

const createRetryFailure = (message: string, nextRetryDelay: number): ApplicationFailure =>
  ApplicationFailure.create({ message, type: "ServerUnavailable", nextRetryDelay, category: "BENIGN" });
