// The interactive prompt that `perdure run` shows for a pending approval request.

import type { Client, VoteOptions } from "../client/index.js";
import { type Approval, isEditable } from "../protocol/approval.js";
import { formatStage } from "../protocol/approval-view.js";
import type { User } from "../protocol/content.js";
import { getLoginName, parseJson } from "./parse-flags.js";
import { formatUserLabel, type Prompt, type PromptResult, promptForDecision } from "./prompt.js";
import { toTerminalSafeJson } from "./sanitize.js";
import { findNeededRoles, wouldVoteCount } from "./suggested-commands.js";

interface VoteDecision {
  decision: "approve" | "deny";
  options: VoteOptions;
}

/** Prompts for one vote on `approval`. Resolves with `true` if the user defers the decision. */
export const promptForVote = (client: Client, approval: Approval, stopSignal: AbortSignal): Promise<boolean> =>
  promptForDecision<VoteDecision>(
    {
      async isStale() {
        const { status, votes } = await client.approvals.get(approval.id);
        return status !== "pending" || votes.length !== approval.votes.length;
      },
      read: (prompt) => readDecision(approval, prompt),
      submit: ({ decision, options }) => client.approvals[decision](approval.id, options),
    },
    stopSignal,
  );

async function readDecision(approval: Approval, prompt: Prompt): Promise<PromptResult<VoteDecision>> {
  const roles = findNeededRoles(approval);
  const loginName = getLoginName();
  const id =
    loginName && wouldVoteCount(approval, { id: loginName, roles })
      ? loginName
      : await prompt("User id of the next voter: (Enter to leave it pending)");
  if (!id) return "defer";
  const user: User = { id, roles };
  const voterLabel = formatUserLabel(user);
  if (approval.question) {
    const answer = await prompt(`Answer as ${voterLabel}: (Enter to leave it pending)`);
    return answer ? { decision: "approve", options: { user, answer } } : "defer";
  }
  const stageLabel = approval.stage ? ` ${formatStage(approval.stage)}` : "";
  // There is no default answer, so an accidental Enter casts no vote.
  const reply = await prompt(
    `Approve${stageLabel} as ${voterLabel}? yes, no [reason], ${isEditable(approval) ? "edit, " : ""}later`,
  );
  if (reply === undefined || /^l(ater)?$/i.test(reply)) return "defer";
  if (/^y(es)?$/i.test(reply)) return { decision: "approve", options: { user } };
  const denial = /^no?(?:[\s,:]+(.*))?$/i.exec(reply);
  if (denial) return { decision: "deny", options: { user, note: denial[1] || undefined } };
  const editedArgs =
    isEditable(approval) &&
    /^e(dit)?$/i.test(reply) &&
    (await prompt("Approve with", toTerminalSafeJson(approval.args)));
  return editedArgs ? { decision: "approve", options: { user, args: parseJson(editedArgs, "The edit") } } : "reprompt";
}
