// Starts a run and votes on its approval requests and sends events until it ends, retrying through server outages.
import { type Approval, ApprovalError, type Client, type User } from "perdure";
import { readLedger } from "../ledger.js";
import { retryOnOutage } from "../retry.js";

export interface AcknowledgedVote {
  approvalId: string;
  userId: string;
  status: string;
}

export interface Choices {
  shouldDeny: boolean;
  /** Whether the approver records an in-doubt call that took effect, or only denies its repeat. */
  shouldResolve: boolean;
  /** Called for each turn that has a wait. */
  sendEvent(turn: number): Promise<void>;
}

const createApprover = (index: number): User => ({ id: `finance-${index + 1}`, roles: ["finance"] });

/** Returns the votes that the client acknowledged. They are never resent, so a lost vote leaves the run waiting. */
export async function driveRun(
  client: Client,
  id: string,
  ledgerPath: string,
  choices: Choices,
): Promise<AcknowledgedVote[]> {
  const votes: AcknowledgedVote[] = [];
  const run = await retryOnOutage(() => client.start("clerk", "Pay the invoice.", { id }));
  let after: string | undefined;
  await retryOnOutage(async () => {
    for await (const event of run.events({ after })) {
      if (event.type === "model.completed" && event.calls.length > 0) await choices.sendEvent(event.turn);
      if (event.type === "approval.requested") {
        const { approval } = event;
        if (approval.doubts) await decideRepeat(client, approval, ledgerPath, choices);
        else votes.push(...(await castVotes(client, approval, ["approve", choices.shouldDeny ? "deny" : "approve"])));
      }
      after = event.cursor;
    }
  });
  return votes;
}

/** As the manual says: check the other system, and approve the repeat only if the write is not there. */
async function decideRepeat(
  client: Client,
  approval: Approval,
  ledgerPath: string,
  { shouldResolve }: Choices,
): Promise<void> {
  const isApplied = readLedger(ledgerPath).some(
    ({ runId, name }) => runId === approval.runId && name === approval.tool,
  );
  const [doubt] = approval.doubts ?? [];
  try {
    if (isApplied && shouldResolve && doubt?.id && !doubt.applied)
      await client.inDoubtCalls.resolve(doubt.id, { user: createApprover(0), outcome: "applied" });
    else await castVotes(client, approval, isApplied ? ["deny"] : ["approve", "approve"]);
  } catch (error) {
    // A late result can resolve the call, and withdraw the request, first.
    if (!(error instanceof ApprovalError && error.code === "not_pending")) throw error;
  }
}

async function castVotes(
  client: Client,
  { id }: Approval,
  decisions: ("approve" | "deny")[],
): Promise<AcknowledgedVote[]> {
  const votes: AcknowledgedVote[] = [];
  for (const [index, decision] of decisions.entries()) {
    const user = createApprover(index);
    const result = await retryOnOutage((isRetry) =>
      client.approvals[decision](id, { user, wait: "1s" }).catch((error: unknown) => {
        // An attempt that threw may still have been stored.
        if (isRetry && error instanceof ApprovalError) return undefined;
        throw error;
      }),
    );
    if (result) votes.push({ approvalId: id, userId: user.id, status: result.status });
  }
  return votes;
}
