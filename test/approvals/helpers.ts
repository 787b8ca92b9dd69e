// Test users, and helpers that start runs and vote on their approval requests.
import { fork } from "node:child_process";
import { once } from "node:events";
import type { Approval, Client, Run } from "perdure";
import { collectEvents, compareByCallId, waitForEvent } from "../support/engine.js";
import { createPayCall } from "./payment-agent.js";

export * from "./payment-agent.js";

export const createUser = (id: string, ...roles: string[]) => ({ id, roles });
export const requester = createUser("clerk-1", "finance");
export const [finance1, finance2, finance3] = [1, 2, 3].map((n) => createUser(`finance-${n}`, "finance"));
export const director = createUser("director-1", "director");

/** Waits for the run's approval request whose ID ends in `~sequenceNumber`. */
export const waitForApprovalRequest = async (run: Pick<Run, "events">, sequenceNumber = 1) =>
  (await waitForEvent(run, "approval.requested", ({ approval }) => approval.id.endsWith(`~${sequenceNumber}`)))
    .approval;

/** Waits for the run's first `count` approval requests, and returns them in tool call order. */
export async function waitForApprovalRequests(run: Pick<Run, "events">, count: number) {
  const requests: Approval[] = [];
  for await (const event of run.events()) {
    if (event.type === "approval.requested" && requests.push(event.approval) === count) break;
  }
  return requests.sort(compareByCallId);
}

/** Waits for the run to end, and returns its `tool.completed` events in tool call order. */
export const collectToolResults = async (run: Pick<Run, "events">) =>
  (await collectEvents(run, "tool.completed")).sort(compareByCallId);

export const collectToolStatuses = async (run: Pick<Run, "events">) =>
  (await collectToolResults(run)).map(({ status }) => status);

/** Resolves with the vote's status, or with the `ApprovalError` code if the vote was rejected. */
const getVoteStatus = (vote: Promise<{ status: string }>): Promise<string> =>
  vote.then(
    ({ status }) => status,
    (error) => (error.name === "ApprovalError" ? error.code : Promise.reject(error)),
  );

export function createApprovalHelpers(client: Client) {
  const wait = "1 minute";
  const startRun = (context: object, turns: object[][] = [[createPayCall("A")]], name = "payer") =>
    client.start(name, { turns }, { user: requester, context });
  return {
    startRun,
    /** Starts a run, and waits for its first approval request. */
    async startAndWaitForApproval(...startArgs: Parameters<typeof startRun>) {
      const run = await startRun(...startArgs);
      const request = await waitForApprovalRequest(run);
      return { run, request, id: request.id };
    },
    approve: (id: string, user, overrides = {}) =>
      getVoteStatus(client.approvals.approve(id, { user, wait, ...overrides })),
    deny: (id: string, user, overrides = {}) => getVoteStatus(client.approvals.deny(id, { user, wait, ...overrides })),
  };
}

/** Spawns a voter process whose clock is `clockSkewMs` ahead. It handles one vote at a time. */
export async function spawnVoter(connection: object, clockSkewMs = 0) {
  const child = fork(new URL("./voter-process.js", import.meta.url), [JSON.stringify({ connection, clockSkewMs })], {
    execArgv: [],
  });
  await once(child, "message");
  return {
    async castVote(decision: "approve" | "deny", id: string, user, wait = "1 minute") {
      child.send({ decision, id, user, wait });
      const [response] = await once(child, "message");
      return response as { status?: string; code?: string; message?: string };
    },
    stop: () => child.kill(),
  };
}
