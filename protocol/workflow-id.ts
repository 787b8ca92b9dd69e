// Keeps the ids that Perdure derives from other ids within what every Temporal server can store.
import { truncateText } from "./content.js";
import { limits } from "./limits.js";

export const fitsWorkflowId = (id: string): boolean =>
  [...id].length <= limits.workflowId.characters && new TextEncoder().encode(id).length <= limits.workflowId.bytes;

/** As much of `prefix` as fits, then `uniqueSuffix`, which must identify the workflow by itself. */
export const createShortId = (prefix: string, uniqueSuffix: string): string =>
  `${truncateText(prefix, limits.workflowId.characters - uniqueSuffix.length - 1)}.${uniqueSuffix}`;
