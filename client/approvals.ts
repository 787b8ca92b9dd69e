import { type Approval, getDeadlines, getEligibleRoles } from "../protocol/approval.js";
import type { ApprovalRecord } from "../protocol/approval-record.js";
import { PerdureError } from "../protocol/errors.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { searchAttributes, workflowTypes } from "../protocol/stored-names.js";
import { readPendingApprovals } from "../store/approvals.js";
import { listExecutions, OPEN_CONDITION } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { describeRun } from "./describe.js";
import { findApproval, isCertainToExpire } from "./find-approval.js";
import { submitVote, type VoteOptions, type VoteResult } from "./vote.js";

export type { ApprovalRecord };

export interface ApprovalFilter {
  /** The requesting agent, or the root agent of its tree. */
  agent?: string | { name: string };
  /** That run's requests and its sub-agents'. */
  runId?: string;
  /** Requests that someone with this role may vote on. */
  role?: string;
}

const FILTER_OPTIONS = listOptionNames<ApprovalFilter>({ agent: true, runId: true, role: true });

/** The inbox. The client trusts the `user` that it is given. */
export class Approvals {
  constructor(private readonly store: Store) {}

  /** The pending requests. Without `runId`, the list is eventually consistent. */
  async *list(filter: ApprovalFilter = {}): AsyncIterable<Approval> {
    assertKnownOptions(filter, FILTER_OPTIONS, "approvals.list()");
    const { runId, role } = filter;
    const agent = typeof filter.agent === "object" ? filter.agent.name : filter.agent;
    const candidates = runId === undefined ? this.listInbox() : (await describeRun(this.store, runId)).approvals;
    for await (const approval of candidates) {
      const matchesAgent = agent === undefined || agent === approval.agent || agent === approval.root?.agent;
      const matchesRole = role === undefined || (getEligibleRoles(approval)?.includes(role) ?? true);
      if (matchesAgent && matchesRole && Date.now() < getDeadlines(approval).expiry) yield approval;
    }
  }

  /** An approval request, pending or decided, with its `status`. */
  async get(id: string): Promise<ApprovalRecord> {
    const found = await findApproval(this.store, id);
    if (!found) throw new PerdureError("not_found", `There is no request "${id}". Check the id.`);
    const { record, info } = found;
    const isExpired = record.status === "pending" && (await isCertainToExpire(this.store, info, record));
    return isExpired ? { ...record, status: "expired" } : record;
  }

  /** Throws an `ApprovalError` if the vote is rejected. */
  approve(id: string, options: VoteOptions): Promise<VoteResult> {
    return submitVote(this.store, id, "approve", options);
  }

  deny(id: string, options: Omit<VoteOptions, "args" | "answer">): Promise<VoteResult> {
    return submitVote(this.store, id, "deny", options);
  }

  private async *listInbox(): AsyncGenerator<Approval> {
    const conditions = [OPEN_CONDITION, `${searchAttributes.asking.name} = true`];
    for await (const page of listExecutions(this.store, workflowTypes.run, conditions)) {
      yield* (await Promise.all(page.map((info) => readPendingApprovals(this.store, info)))).flat();
    }
  }
}
