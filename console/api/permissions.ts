// The rules that the console adds to the client's. The server enforces them, and the UI uses them to disable buttons.
import { type Approval, getApproverRoles } from "../../protocol/approval.js";
import type { InDoubtCall } from "../../protocol/in-doubt-record.js";

/** The client lets any user resolve a call that has no `roles`. */
export const requiresOperatorToResolve = ({ roles }: InDoubtCall): boolean => roles === undefined;

/** The client lets any user approve a possible repeat of an in-doubt call if none of its policies has `roles`. */
export const requiresOperatorToApprove = (approval: Approval): boolean =>
  Boolean(approval.doubts?.length) && getApproverRoles(approval) === undefined;
