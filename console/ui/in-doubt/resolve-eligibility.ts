// The client-side check of who may resolve a call, used to disable buttons. The server checks again.
import { type InDoubtCall, mayResolve } from "../../../protocol/in-doubt-record.js";
import { requiresOperatorToResolve } from "../../api/permissions.js";
import type { ConsoleStatus } from "../../api/types.js";

/** Returns the reason that `caller` may not resolve `call`, or `undefined` if they may. */
export function getResolveRejectionMessage(call: InDoubtCall, caller?: ConsoleStatus): string | undefined {
  if (!caller) return undefined;
  if (requiresOperatorToResolve(call)) return caller.operator ? undefined : "Only an operator may resolve this call.";
  if (mayResolve(call, caller.user)) return undefined;
  return `${caller.user.id} has none of the roles that may resolve this call: ${call.roles?.join(", ")}.`;
}
