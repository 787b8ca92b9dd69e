// The keyed workflows of tool keys and limits. Each task queue has its own.
import { limitKind } from "../protocol/cumulative-limit.js";
import { toolKeyKind } from "../protocol/tool-key.js";
import { getKeyedId } from "./keyed.js";
import type { Store } from "./store.js";

export const getToolKeyId = ({ taskQueue }: Store, tool: string, key: string): string =>
  getKeyedId(toolKeyKind, JSON.stringify([taskQueue, tool, key]));

export const getLimitId = ({ taskQueue }: Store, name: string, key?: string): string =>
  getKeyedId(limitKind, JSON.stringify([taskQueue, name, key]));
