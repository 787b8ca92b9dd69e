import type { RunInput } from "../protocol/run.js";
import { decodeVoteSignal } from "../store/approvals.js";
import { isNotFound } from "../store/connection.js";
import { type Execution, readHistoryReverse } from "../store/history.js";
import type { Store } from "../store/store.js";
import { getCurrentExecution } from "./execution.js";
import type { Services } from "./services.js";

export const getVoteTimestamp = ({ store }: Services, voteId: string): Promise<string | undefined> =>
  findVoteTimestamp(store, getCurrentExecution(), voteId);

async function findVoteTimestamp(
  store: Store,
  target: Required<Execution>,
  voteId: string,
): Promise<string | undefined> {
  for await (const event of readHistoryReverse(store, target)) {
    const vote = await decodeVoteSignal(event);
    if (vote?.id === voteId) return vote.at;
    const resumes = event.type === "started" ? (await event.read<RunInput>())?.resumes : undefined;
    // A vote that arrived during continue-as-new is in the predecessor's history, unless retention has deleted that.
    if (resumes?.state.carried)
      return findVoteTimestamp(store, { id: target.id, execution: resumes.execution }, voteId).catch(
        (error: unknown) => (isNotFound(error) ? undefined : Promise.reject(error)),
      );
  }
  return undefined;
}
