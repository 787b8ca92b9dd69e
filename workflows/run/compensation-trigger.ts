import { CANCELLATION } from "../../protocol/errors.js";
import { retryingActivities } from "../activities.js";
import type { RunParts } from "./components.js";

/** A workflow cannot cancel itself, so the activity does. Until then the stop request keeps other calls from starting. */
export async function compensateOnDenial({ identity, stop }: RunParts<"identity" | "stop">): Promise<void> {
  stop.request(CANCELLATION);
  await retryingActivities.startCompensation("denied", identity.input.lineage?.root);
}

/** Before the run closes, because a run that is started in its place must not rely on the writes that are about to be undone. */
export async function compensateOnStop({ journal, stop }: RunParts<"journal" | "stop">): Promise<void> {
  const trigger = stop.isCancelled ? "cancelled" : "failed";
  if (journal.compensateOn.includes(trigger)) await retryingActivities.startCompensation(trigger);
  await retryingActivities.markCompensatedKeys();
}
