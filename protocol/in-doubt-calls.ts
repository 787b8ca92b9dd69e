// The in-doubt calls that a run knows of, which make later calls of the same tool wait for approval.
import { isObject, type Json, truncateWithEllipsis } from "./content.js";
import type { ToolCall } from "./events.js";
import { isJsonEqual, toCanonicalJson } from "./json.js";

/** An in-doubt call, as a run carries it and an approval request shows it. */
export interface Doubt {
  /** Its record's id. A call that 0.1.0 recorded has none. */
  id?: string;
  runId: string;
  callId: string;
  tool: string;
  args: Json;
  /** Why the call is in doubt, for people. */
  reason: string;
  /** A person has since approved a different call of the tool, so this one blocks only an identical call. */
  seen?: true;
  /** It has been resolved as applied, so an identical call would take effect a second time. */
  applied?: true;
  /** It was not applied, or its repeat was approved, so it blocks nothing unless a late result shows that it was applied. */
  cleared?: true;
  /** The roles that may approve a repeat. */
  roles?: string[];
}

/** The in-doubt calls of a run and its sub-agents. `null` is a tombstone, so that a stale copy cannot restore one. */
export type DoubtMap = Record<string, Doubt | null>;

const MAX_VALUE_LENGTH = 1000;
const MAX_KEY_COUNT = 50;

const getDoubtKey = ({ id, runId, callId }: Pick<Doubt, "id" | "runId" | "callId">): string =>
  id ?? `${runId}/${callId}`;

/** Every permit and continue-as-new copies the arguments, so long values are truncated, each key separately. */
export function abbreviateArgs(args: Json): Json {
  if (!isObject(args) || Object.keys(args).length > MAX_KEY_COUNT) return abbreviateValue(args);
  return Object.fromEntries(Object.entries(args).map(([key, value]) => [key, abbreviateValue(value)]));
}

/** The checksum distinguishes values with the same prefix. Workflows cannot use `node:crypto`. */
function abbreviateValue(value: Json): Json {
  const text = toCanonicalJson(value);
  if (text.length <= MAX_VALUE_LENGTH) return value;
  let sum = 0;
  for (let index = 0; index < text.length; index++) sum = (sum * 65_599 + text.charCodeAt(index)) % 68_719_476_731;
  return `${truncateWithEllipsis(typeof value === "string" ? value : text, MAX_VALUE_LENGTH)} (checksum ${sum.toString(36)})`;
}

/** Only shared keys are compared, because one side may have had its defaults filled in. */
export function isSameCall({ args: earlier }: Doubt, args: Json): boolean {
  const later = abbreviateArgs(args);
  if (!isObject(earlier) || !isObject(later)) return isJsonEqual(earlier, later);
  return Object.keys(earlier).every((key) => !(key in later) || isJsonEqual(earlier[key], later[key]));
}

export function toDoubt<Call extends Doubt>(call: Call): Doubt & Pick<Call, "id"> {
  const { id, runId, callId, tool, args, reason, roles } = call;
  return { id, runId, callId, tool, args: abbreviateArgs(args), reason, roles };
}

export function addDoubt(doubts: DoubtMap, call: Doubt): void {
  doubts[getDoubtKey(call)] = toDoubt(call);
}

export function removeDoubt(doubts: DoubtMap, doubt: Pick<Doubt, "id" | "runId" | "callId">): void {
  const key = getDoubtKey(doubt);
  if (doubts[key] || doubt.id) doubts[key] = null;
}

/** An applied call keeps blocking identical calls, because a model may have proposed one before it was told. */
export function markResolved(doubts: DoubtMap, doubt: Doubt, isApplied: boolean): void {
  mergeDoubts(doubts, {
    [getDoubtKey(doubt)]: isApplied ? { ...doubt, seen: true, applied: true } : { ...doubt, cleared: true },
  });
}

const getStage = (doubt: Doubt | null | undefined): number =>
  doubt === null ? 4 : doubt?.applied ? 3 : doubt?.cleared ? 2 : doubt?.seen ? 1 : 0;

/** Monotonic: an entry moves only from open to `seen`, `cleared`, `applied` and removed. */
export function mergeDoubts(known: DoubtMap, updates: DoubtMap = {}): void {
  for (const [key, doubt] of Object.entries(updates)) if (getStage(doubt) >= getStage(known[key])) known[key] = doubt;
}

/** The in-doubt calls because of which `call` needs approval. Those that it repeats come first. */
export function getBlockingDoubts(doubts: DoubtMap, { name, args }: ToolCall): Doubt[] {
  const ofTool = Object.values(doubts).filter((doubt): doubt is Doubt => doubt?.tool === name && !doubt.cleared);
  const repeated = ofTool.filter((doubt) => isSameCall(doubt, args));
  return [...repeated, ...ofTool.filter((doubt) => !doubt.seen && !repeated.includes(doubt))];
}

/** Stops each call in `shown` whose arguments match `args` from blocking. Marks the others `seen`. */
export function acknowledgeDoubts(doubts: DoubtMap, shown: Doubt[], args: Json): void {
  for (const doubt of shown) {
    const repeated: Doubt | null = doubt.id && !doubt.applied ? { ...doubt, cleared: true } : null;
    mergeDoubts(doubts, { [getDoubtKey(doubt)]: isSameCall(doubt, args) ? repeated : { ...doubt, seen: true } });
  }
}
