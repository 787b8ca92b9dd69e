import { hash } from "node:crypto";
import { createShortId, fitsWorkflowId } from "../protocol/workflow-id.js";
import { getExecutionInfo } from "./runs.js";
import type { Store } from "./store.js";

/** `id` itself if it fits, and otherwise its start and its hash. */
export const toWorkflowId = (id: string): string =>
  fitsWorkflowId(id) ? id : createShortId(id, hash("sha256", id, "base64url"));

/** Like `toWorkflowId`, but keeps an id that is too long if it exists: 0.1.0 stored such ids on SQLite. */
export const resolveWorkflowId = async (store: Store, id: string): Promise<string> =>
  fitsWorkflowId(id) || (await getExecutionInfo(store, id)) ? id : toWorkflowId(id);
