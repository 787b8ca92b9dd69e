// Records which encryption keys a task queue's workers have. A process with the wrong keys fails at start-up, before it
// can send a signal that no worker can decrypt, or accept a task that it cannot.
import { randomUUID } from "node:crypto";
import { defaultPayloadConverter, msToTs } from "@temporalio/common";
import proto from "@temporalio/proto";
import { PerdureError } from "../protocol/errors.js";
import { getExecutionInfo, isOpen } from "./runs.js";
import type { Store } from "./store.js";
import { resolveWorkflowId } from "./workflow-id.js";

const { WorkflowIdConflictPolicy } = proto.temporal.api.enums.v1;

interface Keyring {
  /** By key id. A key cannot be derived from its fingerprint. */
  fingerprints: [id: string, fingerprint: string][];
  /** The keys that workers have encrypted with, oldest first. */
  used: string[];
}

const getKeyringId = (store: Store): Promise<string> => resolveWorkflowId(store, `perdure-keys:${store.taskQueue}`);

const createKeyError = (problem: string): PerdureError =>
  new PerdureError("invalid", `${problem} Check \`encryptionKeys\` or PERDURE_ENCRYPTION_KEYS.`);

export async function verifyClientKeys(store: Store): Promise<void> {
  const keyring = await readAndVerifyKeyring(store);
  const { currentId } = store.codec.cipher;
  if (keyring && !keyring.fingerprints.some(([id]) => id === currentId))
    throw createKeyError(`No worker has encryption key "${currentId}" yet, so none could read what this client sends.`);
}

export async function verifyWorkerKeys(store: Store): Promise<void> {
  const { currentId, fingerprints } = store.codec.cipher;
  const before = await readAndVerifyKeyring(store);
  if (!currentId) return;
  const after: Keyring = {
    fingerprints: [...new Map([...(before?.fingerprints ?? []), ...fingerprints])],
    used: [...new Set([...(before?.used ?? []), currentId])],
  };
  if (JSON.stringify(after) !== JSON.stringify(before)) await saveKeyring(store, after);
}

async function readAndVerifyKeyring(store: Store): Promise<Keyring | undefined> {
  const info = await getExecutionInfo(store, await getKeyringId(store));
  const keyring = isOpen(info) ? await store.codec.read<Keyring>(info?.memo?.fields?.keyring) : undefined;
  if (!keyring) return undefined;
  const local = store.codec.cipher.fingerprints;
  const queue = `task queue "${store.taskQueue}"`;
  for (const [id, fingerprint] of keyring.fingerprints)
    if (local.has(id) && local.get(id) !== fingerprint)
      throw createKeyError(`Encryption key "${id}" is not the one that ${queue} knows by that id.`);
  const newest = keyring.used.at(-1) ?? "";
  if (!local.has(newest)) throw createKeyError(`This process lacks key "${newest}", with which ${queue} is encrypted.`);
  return keyring;
}

/** Stored in the memo of a workflow with a 100-year start delay: retention keeps it, and it needs no admin rights. */
async function saveKeyring(store: Store, keyring: Keyring): Promise<unknown> {
  return store.service.startWorkflowExecution({
    namespace: store.namespace,
    requestId: randomUUID(),
    workflowId: await getKeyringId(store),
    workflowType: { name: "perdureKeys" },
    taskQueue: { name: "perdure-keys" },
    workflowStartDelay: msToTs("100 years"),
    workflowIdConflictPolicy: WorkflowIdConflictPolicy.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
    memo: { fields: { keyring: defaultPayloadConverter.toPayload(keyring) } },
  });
}
