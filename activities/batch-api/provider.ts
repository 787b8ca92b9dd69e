// What the activities of a provider's batch have in common.
import { hash } from "node:crypto";
import type { Experimental_BatchV4 } from "@ai-sdk/provider";
import { ApplicationFailure } from "@temporalio/common";
import { findBatchEntry, getModelName, type ResolvedModel } from "../../agent/model-list.js";
import type { LoadedAgent } from "../../agent/validate-agent.js";
import type { PooledCall } from "../../protocol/batch-api.js";
import type { Services } from "../services.js";

export interface BatchProvider {
  agent: LoadedAgent;
  entry: ResolvedModel;
  /** The entry's `PROVIDER/MODEL_ID`. */
  model: string;
  api: Experimental_BatchV4;
  headers?: Record<string, string>;
}

export function findBatchProvider(
  { registry }: Services,
  agentName: string,
  model?: string,
): BatchProvider | undefined {
  const agent = registry.agents.get(agentName);
  const entry = agent && findBatchEntry(agent.models, model);
  if (!entry) return undefined;
  const api = entry.batchApi as Experimental_BatchV4;
  return { agent, entry, model: getModelName(entry.model), api, headers: entry.settings?.headers };
}

/** Fails the activity if this worker lacks the entry, so that another worker can take it. */
export function getBatchProvider(services: Services, agentName: string, model?: string): BatchProvider {
  const provider = findBatchProvider(services, agentName, model);
  if (provider) return provider;
  throw ApplicationFailure.create({ message: `The worker has no \`batchApi\` for agent "${agentName}".` });
}

/** Unique to one model call of one execution, so that a result's id proves whose batch it is in. */
export const getRequestId = ({ execution, activityId }: PooledCall): string =>
  hash("sha256", `${execution} ${activityId}`, "base64url");

/** Temporal's retries do the polling, because they add nothing to history and hold no slot in between. */
export const createPendingFailure = (): ApplicationFailure =>
  ApplicationFailure.create({ message: "The provider's batch has not ended.", type: "Pending", category: "BENIGN" });
