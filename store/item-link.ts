// Finds the job of a run. 0.1.0 dropped an item's link to its job when the item was retried by itself.
import { subtractUsage, type Usage } from "../protocol/budget.js";
import { isItemRun, type ParentLink, type RunInput } from "../protocol/run.js";
import { type Execution, readLineage } from "./history.js";
import { readRunStart } from "./journal.js";
import type { Store } from "./store.js";

export interface ItemLink {
  parent: ParentLink;
  /** Set if the link was dropped: the part of the item's usage that its job has counted. */
  countedUsage?: Usage;
}

/** Resolves with `undefined` if the run is not an item. */
export async function findItemLink(store: Store, run: Execution): Promise<ItemLink | undefined> {
  if (!/\.\d+$/.test(run.id)) return undefined;
  const { starts } = await readLineage<RunInput>(store, run.id, await readRunStart(store, run), ({ input }) =>
    input.parent ? undefined : input.resumes?.execution,
  );
  const [linked, firstUnlinked] = starts.map(({ input }) => input);
  if (!linked?.parent || !isItemRun(linked)) return undefined;
  return { parent: linked.parent, countedUsage: firstUnlinked?.resumes?.state.usage };
}

/** Makes the retry `input` report what the item spent while it had no link. */
export function withUncountedUsage(input: RunInput, link?: ItemLink): RunInput {
  if (!link?.countedUsage || !input.resumes) return input;
  const { state } = input.resumes;
  const unreported = subtractUsage(state.usage, link.countedUsage);
  return { ...input, resumes: { ...input.resumes, state: { ...state, unreported } } };
}
