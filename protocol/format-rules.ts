// The wording for tool keys, limits and compensation that the command line and the console share.
import type { KeyRelease } from "./claim.js";
import type { CompensationProgress } from "./compensation.js";
import { formatLimitName, type LimitCharge, type LimitUsage } from "./cumulative-limit.js";
import { formatDuration } from "./time.js";

export const KEY_STATUSES = ["held", "in_doubt", "used", "compensating", "free"] as const;

export function formatKeyRelease({ reason, user, note }: KeyRelease): string {
  return `${reason}${user ? ` by ${user.id}` : ""}${note ? `: ${note}` : ""}`;
}

/** Unlike `formatNumber`, it does not round to three decimals. */
export const formatAmount = (amount: number): string => amount.toLocaleString("en", { maximumSignificantDigits: 15 });

export const formatLimitUsage = ({ used, max, period }: LimitUsage): string =>
  `${formatAmount(used)} of ${formatAmount(max)} per ${formatDuration(period)}`;

export const formatLimitCharge = (charge: LimitCharge): string =>
  `${formatAmount(charge.amount)} of the limit ${formatLimitName(charge)}, with ${formatLimitUsage(charge)} already used`;

export const COMPENSATION_REASONS: Record<CompensationProgress["reason"], string> = {
  requested: "on request",
  failed: "because the run failed",
  cancelled: "because the run was cancelled",
  denied: "because an approval was denied or expired",
};

export const NOT_UNDONE_REASONS: Record<CompensationProgress["notUndone"][number]["reason"], string> = {
  unsupported: "its tool has no compensate",
  failed: "its compensate failed",
  pending: "not reached yet",
};
