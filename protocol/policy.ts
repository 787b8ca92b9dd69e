import { isObject, type Json, truncateWithEllipsis } from "./content.js";
import { PerdureError } from "./errors.js";
import { toStored } from "./input.js";
import { limits } from "./limits.js";
import { assertKnownOptions, listOptionNames } from "./options.js";
import { type Duration, toMillis } from "./time.js";

/** Who must approve. */
export interface ApprovalStage {
  /** A voter needs one of these. Anyone may vote if it is left out. */
  roles?: string[];
  /** How many different people must approve. 1 by default. */
  quorum?: number;
}

/** Who must approve a call, and by when. */
export interface ApprovalPolicy extends ApprovalStage {
  /** In place of `roles` and `quorum`. They are approved in order, and one person counts in one stage only. */
  stages?: ApprovalStage[];
  /** JSON for approvers to check. If it differs just before the write, the request is reopened with no votes. */
  evidence?: unknown;
  expiresIn?: Duration;
  /** More roles that may vote once the request has waited this long. */
  escalate?: { after: Duration; roles: string[] };
  /** Whether an approver may change the arguments. */
  editable?: boolean;
  /** Whether the run's own user may approve. */
  allowSelf?: boolean;
  /** A description of the request, for approvers. */
  summary?: string;
}

/** A policy as stored: validated, with durations in milliseconds. */
export interface Policy extends ApprovalPolicy {
  /** A request keeps it as its own `evidence`, and not in its policies. */
  evidence?: Json;
  expiresIn?: number;
  escalate?: { after: number; roles: string[] };
  /** The start of its escalation delay, if an edit or a deploy added it to an existing request. */
  since?: string;
}

const POLICY_OPTIONS = listOptionNames<ApprovalPolicy>({
  roles: true,
  quorum: true,
  stages: true,
  evidence: true,
  expiresIn: true,
  escalate: true,
  editable: true,
  allowSelf: true,
  summary: true,
});

export function toPolicy(policy: ApprovalPolicy | true): Policy {
  if (policy === true) return {};
  if (!isObject(policy as unknown))
    throw new PerdureError("invalid", `An approval is true, false or a policy object; received ${typeof policy}.`);
  assertKnownOptions(policy, POLICY_OPTIONS, "An approval policy");
  const { stages, evidence, expiresIn, escalate, editable, allowSelf, summary } = policy;
  if (escalate) assertKnownOptions(escalate, ["after", "roles"], "A policy's escalate");
  return {
    ...(stages === undefined ? toStage(policy, "A policy's ") : { stages: toStages(policy, stages) }),
    ...(evidence !== undefined && { evidence: toEvidence(evidence) }),
    ...(expiresIn !== undefined && { expiresIn: toMillis(expiresIn, "A policy's expiresIn") }),
    ...(escalate && {
      escalate: { after: toMillis(escalate.after, "A policy's escalate.after"), roles: validateRoles(escalate.roles) },
    }),
    ...(editable === true && { editable }),
    ...(allowSelf === true && { allowSelf }),
    ...(summary && { summary: truncateWithEllipsis(String(summary), 2000) }),
  };
}

function toStage({ roles, quorum }: ApprovalStage, prefix: string): ApprovalStage {
  if (quorum !== undefined && !(Number.isInteger(quorum) && quorum >= 1))
    throw new PerdureError("invalid", `${prefix}quorum is ${quorum}. Give an integer of at least 1.`);
  return {
    ...(roles !== undefined && { roles: validateRoles(roles, `${prefix}roles`) }),
    ...(quorum !== undefined && { quorum }),
  };
}

function toStages({ roles, quorum }: ApprovalPolicy, stages: ApprovalStage[]): ApprovalStage[] {
  if (roles !== undefined || quorum !== undefined)
    throw new PerdureError("invalid", "A policy has `stages`, and also `roles` or `quorum`. Move them into a stage.");
  if (!Array.isArray(stages) || stages.length === 0 || !stages.every(isObject)) {
    const fix = 'Give an array of one or more stages, such as [{ roles: ["manager"] }, { roles: ["finance"] }].';
    throw new PerdureError("invalid", `A policy's stages are ${JSON.stringify(stages)}. ${fix}`);
  }
  return stages.map((stage, index) => {
    assertKnownOptions(stage, ["roles", "quorum"], `A policy's stages[${index}]`);
    return toStage(stage, `A policy's stages[${index}].`);
  });
}

/** A function or a promise would be stored as a constant, so no change in the evidence would ever be noticed. */
function toEvidence(evidence: unknown): Json {
  JSON.stringify(evidence, (key, value: unknown) => {
    if (typeof value !== "function" && !(value instanceof Promise)) return typeof value === "bigint" ? null : value;
    const fix = "Await it in a policy function: `approval: async (args) => ({ evidence: await … })`.";
    throw new PerdureError("invalid", `A policy's evidence${key && `.${key}`} is a function or a promise. ${fix}`);
  });
  return toStored(evidence, "A policy's evidence", limits.evidence);
}

export function validateRoles(roles: string[], label = "A policy's roles"): string[] {
  if (Array.isArray(roles) && roles.length > 0 && roles.every((role) => typeof role === "string" && role)) return roles;
  throw new PerdureError("invalid", `${label} are ${JSON.stringify(roles)}. Give an array of one or more role names.`);
}
