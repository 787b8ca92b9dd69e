import { concurrencyKind } from "./concurrency-quota.js";
import { limitKind } from "./cumulative-limit.js";
import { eventQueueKind } from "./event-queue.js";
import { inDoubtKind } from "./in-doubt-record.js";
import type { KeyedKind } from "./keyed.js";
import { rateKind } from "./rate-quota.js";
import { toolKeyKind } from "./tool-key.js";

/** The kinds that a keyed workflow can run. */
export const keyedKinds = [inDoubtKind, eventQueueKind, toolKeyKind, limitKind, rateKind, concurrencyKind] as KeyedKind<
  unknown,
  unknown
>[];
