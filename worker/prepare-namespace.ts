// The checks that a worker makes before it polls for tasks.
import { setTimeout as sleep } from "node:timers/promises";
import { PerdureError } from "../protocol/errors.js";
import { verifyWorkerKeys } from "../store/keyring.js";
import type { Store } from "../store/store.js";
import { addSearchAttributes, allSearchAttributes, formatRegistrationCommand } from "./search-attributes.js";

const PROPAGATION_TIMEOUT_MS = 30_000;

export async function prepareNamespace(store: Store): Promise<void> {
  await ensureSearchAttributes(store);
  await verifyWorkerKeys(store);
}

/** A workflow that sets an unregistered search attribute fails its workflow task indefinitely. */
async function ensureSearchAttributes(store: Store): Promise<void> {
  const { namespace, connection } = store;
  if (await canQuerySearchAttributes(store)) return;
  try {
    await addSearchAttributes(connection.operatorService, namespace);
  } catch {
    // Another worker may have added them concurrently.
    if (await canQuerySearchAttributes(store)) return;
    const fix = `Add them in Temporal Cloud's namespace settings, or run: ${formatRegistrationCommand(namespace)}`;
    throw new PerdureError(
      "unavailable",
      `Perdure's search attributes are missing from namespace "${namespace}", and this worker could not add them. ${fix}`,
    );
  }
  // The server's caches take a few seconds to refresh.
  const deadline = Date.now() + PROPAGATION_TIMEOUT_MS;
  while (!(await canQuerySearchAttributes(store)) && Date.now() < deadline) await sleep(250);
}

function canQuerySearchAttributes({ namespace, service }: Store): Promise<boolean> {
  const query = ["WorkflowId = '-'", ...allSearchAttributes.map(({ name }) => `${name} IS NOT NULL`)].join(" AND ");
  return service.listWorkflowExecutions({ namespace, query, pageSize: 1 }).then(
    () => true,
    () => false,
  );
}
