// Validates callers' input before anything is stored. `label` names the parameter in error messages.
import { isObject, type Json, toContent, toContentBlocks, type User } from "./content.js";
import { getErrorMessage, PerdureError } from "./errors.js";
import { formatBytes } from "./format.js";
import { getJsonByteLength, toJson } from "./json.js";
import { limits } from "./limits.js";
import type { Actor } from "./run.js";

export function toStored(value: unknown, label: string, limit: number, fix = "Make it smaller."): Json {
  let json: Json;
  try {
    json = toJson(value);
  } catch (error) {
    throw new PerdureError("invalid", `${label} cannot be stored as JSON: ${getErrorMessage(error).split("\n")[0]}.`);
  }
  const bytes = getJsonByteLength(json);
  if (bytes <= limit) return json;
  throw new PerdureError("invalid", `${label} is ${formatBytes(bytes)}; the limit is ${formatBytes(limit)}. ${fix}`);
}

export function toInput(value: unknown, hasStorage: boolean, label = "The input"): Json {
  if (value instanceof Uint8Array)
    throw new PerdureError("invalid", `${label} is raw bytes. Wrap them in file() or image().`);
  const input = hasStorage
    ? toStored(value, label, limits.input.stored, "Give the agent a tool that reads it in parts.")
    : toStored(value, label, limits.input.inline, "Set `storage` to allow more.");
  if (
    value === undefined ||
    toContentBlocks(toContent(input)).every((block) => typeof block === "string" && !block.trim())
  ) {
    throw new PerdureError("invalid", `${label} is empty. Give the agent some text, JSON or a file.`);
  }
  return input;
}

export function toUser(user: User): User {
  const { id, roles } = isObject(user) ? user : { id: undefined, roles: undefined };
  const hasValidRoles =
    roles === undefined || (Array.isArray(roles) && roles.every((role) => typeof role === "string"));
  if (typeof id === "string" && id.trim() && hasValidRoles) return { id, ...(roles && { roles }) };
  throw new PerdureError("invalid", "A user is { id: string, roles?: string[] }, with an id that is not empty.");
}

export const toActor = ({ user, context }: { user?: User; context?: unknown }): Actor => ({
  ...(user !== undefined && { user: toUser(user) }),
  ...(context !== undefined && {
    context: toStored(context, "The context", limits.context, "Put large data in the input."),
  }),
});

export const toEventKey = (key: string): string => toId(key, "An event's key");

export function toId(id: string, label: string): string {
  if (typeof id === "string" && id.trim() && id.length <= limits.idLength && !/\p{Cc}/u.test(id)) return id;
  throw new PerdureError("invalid", `${label} must be a string of 1 to ${limits.idLength} characters, on one line.`);
}
