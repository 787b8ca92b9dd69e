import { setTimeout as sleep } from "node:timers/promises";
import { Connection } from "@temporalio/client";
import { msToTs } from "@temporalio/common";
import { getChannelArgs } from "../../store/channel-args.js";
import { isNotFound } from "../../store/connection.js";
import { NAMESPACE_REFRESH_MS } from "../overrides/server-tuning.js";
import { addSearchAttributes, allSearchAttributes } from "../search-attributes.js";

/** By default the server deletes a closed workflow after one day. */
const RETENTION = msToTs("3650 days");

/** Creates the namespace if it is missing, and sets its retention and search attributes. Idempotent. */
export async function ensureNamespace(address: string, namespace: string): Promise<void> {
  const connection = Connection.lazy({ address, interceptors: [], channelArgs: getChannelArgs(address) });
  try {
    await connection.withDeadline(Date.now() + 30_000, () => configureNamespace(connection, namespace));
  } finally {
    await connection.close();
  }
}

async function configureNamespace({ workflowService, operatorService }: Connection, namespace: string): Promise<void> {
  const { config } = await workflowService.describeNamespace({ namespace }).catch(async (error) => {
    if (!isNotFound(error)) throw error;
    await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: RETENTION });
    return workflowService.describeNamespace({ namespace });
  });
  const registeredNames = Object.values(config?.customSearchAttributeAliases ?? {});
  const missing = allSearchAttributes.filter(({ name }) => !registeredNames.includes(name));
  if (missing.length === 0) return;

  // The attributes mark the setup as complete, so they are added last. A later change to retention is then preserved.
  await workflowService.updateNamespace({ namespace, config: { workflowExecutionRetentionTtl: RETENTION } });
  await addSearchAttributes(operatorService, namespace, missing);
  // A run that closed before the namespace cache refreshed would still get the default retention.
  await sleep(NAMESPACE_REFRESH_MS + 50);
}
