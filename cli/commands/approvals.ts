import type { Client, VoteOptions, VoteResult } from "../../client/index.js";
import { type Approval, getEligibleRoles } from "../../protocol/approval.js";
import { ApprovalError } from "../../protocol/errors.js";
import { withExistingDataClient } from "../connection.js";
import type { ConnectionFlags, JsonFlag } from "../flags.js";
import { formatTimeBetween, joinWithSeparator } from "../format.js";
import { colorize, printJson, printLine, printStderr } from "../output.js";
import { readJsonFlag, resolveUser, type UserFlags } from "../parse-flags.js";
import { fetchAndPrintList, type ListFlags } from "../print-list.js";
import { sanitizeTerminalText, sanitizeToSingleLine } from "../sanitize.js";
import { formatNoWorkerWarning } from "../suggested-commands.js";
import { formatApprovalDetails, formatApprovalRequirements } from "../timeline/format-approval.js";

interface ListApprovalsFlags extends ConnectionFlags, ListFlags {
  agent?: string;
  run?: string;
  role?: string;
}

interface VoteFlags extends ConnectionFlags, JsonFlag, UserFlags {
  note?: string;
  args?: string;
  answer?: string;
}

export function listApprovals({ agent, run: runId, role, ...flags }: ListApprovalsFlags): Promise<void> {
  return fetchAndPrintList(
    flags,
    (client) => client.approvals.list({ agent, runId, role }),
    "No pending approval requests.",
    (approvals) => printLine(approvals.map(formatApproval).join("\n\n")),
  );
}

function formatApproval(approval: Approval): string {
  const { id, agent, tool, question, requestedBy, requestedAt } = approval;
  const origin = joinWithSeparator(
    agent,
    requestedBy && `for ${requestedBy.id}`,
    `${formatTimeBetween(requestedAt)} ago`,
  );
  const heading = [
    colorize("bold", sanitizeToSingleLine(id)),
    question ? "question" : sanitizeToSingleLine(tool),
    colorize("dim", sanitizeToSingleLine(origin)),
  ];
  const body = sanitizeTerminalText(
    [...formatApprovalDetails(approval), `needs ${formatApprovalRequirements(approval)}`].join("\n"),
  );
  return `${heading.join("  ")}\n${body.replace(/^/gm, "  ")}`;
}

export async function approveRequest(id: string, flags: VoteFlags): Promise<void> {
  const args = flags.args === undefined ? undefined : await readJsonFlag(flags.args, "--args");
  await submitVote(id, flags, (client, options) =>
    client.approvals.approve(id, { ...options, args, answer: flags.answer }),
  );
}

export const denyRequest = (id: string, flags: VoteFlags): Promise<void> =>
  submitVote(id, flags, (client, options) => client.approvals.deny(id, options));

function submitVote(
  id: string,
  flags: VoteFlags,
  sendVote: (client: Client, options: VoteOptions) => Promise<VoteResult>,
): Promise<void> {
  const user = resolveUser(flags);
  return withExistingDataClient(flags, async (client) => {
    const wait = (await client.workers()) === 0 ? "1s" : "10s";
    const result = await sendVote(client, { user, note: flags.note, wait }).catch(async (error: unknown) => {
      const isForbidden = error instanceof ApprovalError && error.code === "forbidden";
      if (isForbidden && !flags.roles && (await requiresRole(client, id)))
        error.message += " Pass your roles with --roles.";
      throw error;
    });
    if (flags.json) printJson(result);
    else printLine(sanitizeToSingleLine(await formatVoteResult(client, result, user.id, flags.answer)));
    if (result.status === "unconfirmed") printStderr(formatNoWorkerWarning(flags));
  });
}

/** Returns `false` if the lookup fails, so that the vote's own error is the one reported. */
const requiresRole = (client: Client, approvalId: string): Promise<boolean> =>
  client.approvals.get(approvalId).then(
    (approval) => getEligibleRoles(approval) !== undefined,
    () => false,
  );

async function formatVoteResult(
  client: Client,
  { status, approvalId }: VoteResult,
  voterId: string,
  answer?: string,
): Promise<string> {
  if (status === "unconfirmed") return `The vote of ${voterId} on ${approvalId} is stored, but unconfirmed.`;
  if (status === "approved" && answer !== undefined) return `${approvalId} is answered by ${voterId}.`;
  if (status !== "counted") return `${approvalId} is ${status} by ${voterId}.`;
  return `The vote of ${voterId} is counted. ${approvalId} still needs ${formatApprovalRequirements(await client.approvals.get(approvalId))}.`;
}
