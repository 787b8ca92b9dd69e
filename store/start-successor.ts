import { defaultPayloadConverter, type Payload } from "@temporalio/common";
import proto from "@temporalio/proto";
import { type Priority, toTemporalPriority } from "../protocol/priority.js";
import { buildSearchAttributes, searchAttributes, workflowTypes } from "../protocol/stored-names.js";
import { isAlreadyExists } from "./connection.js";
import { type ExecutionInfo, getSearchAttribute, toExecution } from "./runs.js";
import { publishWorkflowStart } from "./start-workflow.js";
import type { Store } from "./store.js";

const { WorkflowIdReusePolicy } = proto.temporal.api.enums.v1;

/**
 * Starts the one execution that may follow the closed run or job `predecessor`, however many callers race. Resolves with
 * its execution id, or `undefined` if a later one exists. Uses gRPC directly, because the SDK's client takes no request id.
 */
export async function startSuccessor(
  store: Store,
  predecessor: ExecutionInfo,
  input: { agent: string; priority?: Priority },
): Promise<string | undefined> {
  const { id, execution } = toExecution(predecessor);
  const attributes = buildSearchAttributes(input.agent, getSearchAttribute(predecessor, searchAttributes.schedule));
  publishWorkflowStart(store, id);
  try {
    const { runId } = await store.service.startWorkflowExecution({
      namespace: store.namespace,
      workflowId: id,
      workflowType: predecessor.type,
      taskQueue: { name: predecessor.taskQueue || store.taskQueue },
      input: { payloads: await store.codec.encode([defaultPayloadConverter.toPayload(input)]) },
      // The server deduplicates by this. Without it, a slow second caller could resume from the same step again.
      requestId: execution,
      // A job's workflow completes even if its items fail.
      workflowIdReusePolicy:
        predecessor.type?.name === workflowTypes.job
          ? WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE
          : WorkflowIdReusePolicy.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY,
      priority: toTemporalPriority(input.priority),
      searchAttributes: {
        indexedFields: Object.fromEntries(attributes.map(({ key, value }) => [key.name, toKeywordPayload(value)])),
      },
    });
    return runId;
  } catch (error) {
    if (isAlreadyExists(error)) return undefined;
    throw error;
  }
}

function toKeywordPayload(value: string): Payload {
  const { metadata, data } = defaultPayloadConverter.toPayload(value);
  return { metadata: { ...metadata, type: Buffer.from("Keyword") }, data };
}
