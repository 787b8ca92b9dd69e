// The waits that a tool's `run` or `resume` may return.
import { AsyncLocalStorage } from "node:async_hooks";
import { PerdureError } from "../protocol/errors.js";
import { toEventKey, toStored } from "../protocol/input.js";
import type { Stored } from "../protocol/json.js";
import { limits } from "../protocol/limits.js";
import { assertKnownOptions } from "../protocol/options.js";
import { QUESTION_OPTIONS, type QuestionOptions, toQuestion } from "../protocol/question.js";
import { type Duration, toMillis } from "../protocol/time.js";
import type { Deadline, WaitRequest } from "../protocol/wait.js";

/** A symbol, so that JSON which a tool has fetched cannot pass for a wait. Registered, because threads reload modules. */
const REQUEST: unique symbol = Symbol.for("perdure.waitRequest");

/** Return it from a tool's `run` or `resume` to suspend the call. */
export interface Wait<State = unknown> {
  readonly [REQUEST]: WaitRequest;
  /** For type inference only. */
  readonly "~state"?: State;
}

/** A duration from now, also in ISO 8601, or a point in time: a `Date`, a `Temporal` instant, or ISO 8601 text with a UTC offset. */
export type WaitTime = Duration | Date | { epochMilliseconds: number } | { total(unit: "milliseconds"): number };

/** A larger number of milliseconds, over 30 years, is a timestamp that was passed as a duration. */
const MAX_NUMERIC_DURATION = 1e12;

export const WAIT_TIME_ADVICE =
  'Give a number with one unit, from seconds to weeks, as in "3 days"; an ISO 8601 duration, as in "P1M"; or a time with its UTC offset, as in "2027-01-31T09:00+01:00".';

const createdWaits = new AsyncLocalStorage<Set<unknown>>();

interface StateOption<State> {
  /** JSON that `resume` gets back as `outcome.state`. */
  state?: State;
}

export const getWaitRequest = (value: unknown): WaitRequest | undefined => (value as Wait | undefined)?.[REQUEST];

/** Calls `run` or `resume`. Throws if it does not return a wait that it has created, since it then believes that it waited. */
export async function callCheckingWaits(body: () => unknown): Promise<unknown> {
  const waits = new Set<unknown>();
  const returned = await createdWaits.run(waits, body);
  waits.delete(returned);
  if (waits.size === 0) return returned;
  throw new TypeError(
    "The tool created a wait and did not return it, so it did not wait. Return one wait by itself instead of awaiting it, and continue in `resume`.",
  );
}

/** Waits for the oldest event that `client.sendEvent` has sent, or sends before `timeout`, with any of `keys`. */
export function waitForEvent<State = undefined>(
  keys: string | readonly string[],
  options: { timeout: WaitTime } & StateOption<State>,
): Wait<Stored<State>> {
  assertKnownOptions(options ?? {}, ["timeout", "state"], "waitForEvent()");
  const uniqueKeys = [...new Set([keys].flat())];
  if (uniqueKeys.length < 1 || uniqueKeys.length > limits.keysPerWait)
    throw new PerdureError(
      "invalid",
      `waitForEvent() takes 1 to ${limits.keysPerWait} keys; received ${uniqueKeys.length}.`,
    );
  const deadline = toDeadline(options?.timeout, "The `timeout` of waitForEvent()");
  return createWait({ type: "event", keys: uniqueKeys.map(toEventKey), deadline }, options.state);
}

/** Waits for a duration, or until a point in time. */
export function waitForTime<State = undefined>(time: WaitTime, options: StateOption<State> = {}): Wait<Stored<State>> {
  assertKnownOptions(options, ["state"], "waitForTime()");
  return createWait({ type: "time", deadline: toDeadline(time, "The time of waitForTime()") }, options.state);
}

/** Puts a question in the inbox, and waits for a person's answer. */
export function waitForAnswer<State = undefined>(
  question: string,
  options: QuestionOptions & StateOption<State> = {},
): Wait<Stored<State>> {
  assertKnownOptions(options, [...Object.keys(QUESTION_OPTIONS), "state"], "waitForAnswer()");
  return createWait({ type: "answer", question: toQuestion(question, options) }, options.state);
}

function createWait<State>(request: WaitRequest, state: unknown): Wait<State> {
  const stored = state === undefined ? undefined : toStored(state, "The `state` of a wait", limits.waitState);
  const wait = { [REQUEST]: { ...request, state: stored } };
  createdWaits.getStore()?.add(wait);
  return wait;
}

function toDeadline(time: WaitTime, label: string): Deadline {
  try {
    return parseDeadline(typeof time === "string" ? time.trim() : time);
  } catch {
    throw new PerdureError("invalid", `${label} is ${JSON.stringify(String(time))}. ${WAIT_TIME_ADVICE}`);
  }
}

function parseDeadline(time: WaitTime): Deadline {
  if (typeof time === "number" && time >= MAX_NUMERIC_DURATION) throw new RangeError();
  if (typeof time === "string" && /^\d{4}-/.test(time)) return parseDeadline(Temporal.Instant.from(time));
  if (typeof time === "string" && /^P/i.test(time)) return parseDeadline(Temporal.Duration.from(time));
  if (typeof time !== "object") return { after: time === 0 ? 0 : toMillis(time, "") };
  if ("total" in time) {
    // Months and years have a length only from a given day.
    const relativeTo = Temporal.Now.zonedDateTimeISO("UTC");
    return parseDeadline((time as Temporal.Duration).total({ unit: "milliseconds", relativeTo }));
  }
  const at = time instanceof Date ? time.getTime() : time.epochMilliseconds;
  // Rejects an invalid date, and one more than a century ahead.
  toMillis(Math.max(1, at - Date.now()), "");
  return { at };
}
