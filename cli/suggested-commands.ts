// Formats commands for the user to copy. They repeat the current command's connection flags.
import { type Approval, countMissingVotes, getEligibleRoles, getPolicies } from "../protocol/approval.js";
import type { User } from "../protocol/content.js";
import type { InDoubtCall } from "../protocol/in-doubt-record.js";
import { type ConnectionFlags, getConnectionFlagValues } from "./flags.js";
import { getLoginName } from "./parse-flags.js";
import { quoteShellWord } from "./sanitize.js";

/** `true` is a flag that takes no value. */
type FlagValues = Record<string, string | true | undefined>;

export function formatCommandLine(
  flags: ConnectionFlags,
  subcommand: string,
  operand?: string,
  options: FlagValues = {},
): string {
  const flagValues: FlagValues = { ...options, ...getConnectionFlagValues(flags) };
  const flagWords = Object.entries(flagValues).flatMap(([name, value]) =>
    value === undefined ? [] : value === true ? [`--${name}`] : [`--${name}`, value],
  );
  const operands = operand === undefined ? [] : [operand];
  const words = operand?.startsWith("-") ? [...flagWords, "--", operand] : [...operands, ...flagWords];
  // When started through npm, the executable is not on the user's PATH.
  return [process.env.npm_command ? "npx perdure" : "perdure", subcommand, ...words.map(quoteShellWord)].join(" ");
}

/** Whether an approve vote from `user` would reduce the number of votes that `approval` still needs. */
export function wouldVoteCount(approval: Approval, user: User): boolean {
  const votes = [...approval.votes, { decision: "approve" as const, user, at: new Date().toISOString() }];
  return getPolicies(approval).some(
    (policy) => countMissingVotes({ ...approval, votes }, policy) < countMissingVotes(approval, policy),
  );
}

/** Returns one role whose vote `approval` still needs, as an array, or `undefined` if no role is required. */
export function findNeededRoles(approval: Approval): string[] | undefined {
  const role = getEligibleRoles(approval)?.find((role) => wouldVoteCount(approval, { id: "", roles: [role] }));
  return role && !wouldVoteCount(approval, { id: "" }) ? [role] : undefined;
}

export function formatVoteCommands(flags: ConnectionFlags, approval: Approval): string[] {
  const [id, roles] = [getLoginName(), findNeededRoles(approval)];
  const voter = { user: id && wouldVoteCount(approval, { id, roles }) ? id : "NAME", roles: roles?.join(",") };
  const answer = approval.question && (approval.question.options?.[0] ?? "TEXT");
  return [
    formatCommandLine(flags, "approve", approval.id, { ...voter, answer }),
    formatCommandLine(flags, "deny", approval.id, voter),
  ];
}

export function formatResolveCommands(
  flags: ConnectionFlags,
  { id, roles }: Pick<InDoubtCall, "id" | "roles">,
): string[] {
  const resolver = { user: getLoginName() ?? "NAME", roles: roles?.[0] };
  return ["applied", "not-applied"].map((flag) =>
    formatCommandLine(flags, "resolve", id, { [flag]: true, ...resolver }),
  );
}

export const formatNoWorkerWarning = (flags: ConnectionFlags): string =>
  `No worker is polling the task queue. This takes effect once one starts: ${formatCommandLine(flags, "worker", "APP")}`;
