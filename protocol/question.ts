// A question for a person, from a tool's `waitForAnswer` or a workflow's `ask`.
import { PerdureError } from "./errors.js";
import { toStored } from "./input.js";
import { limits } from "./limits.js";
import { type ApprovalPolicy, type Policy, toPolicy } from "./policy.js";

export interface QuestionOptions<Answer extends string = string>
  extends Pick<ApprovalPolicy, "roles" | "expiresIn" | "escalate" | "allowSelf"> {
  /** The answers to choose from. Without them the answer is free text. */
  options?: readonly Answer[];
}

export const QUESTION_OPTIONS = {
  options: true,
  roles: true,
  expiresIn: true,
  escalate: true,
  allowSelf: true,
} as const;

/** Stored. */
export interface Question {
  text: string;
  options?: string[];
  policy: Policy;
  /** The run of an `ask` returns an `AnswerOutcome`, instead of only the answer. */
  details?: true;
}

const isNonEmptyString = (value: unknown): boolean => typeof value === "string" && value.trim() !== "";

export function toQuestion(
  text: string,
  { options, roles, expiresIn, escalate, allowSelf }: QuestionOptions,
): Question {
  if (!isNonEmptyString(text))
    throw new PerdureError("invalid", "The `text` of a question must be a non-empty string.");
  if (options && !(Array.isArray(options) && options.length > 0 && options.every(isNonEmptyString)))
    throw new PerdureError("invalid", "A question's `options` must be an array of one or more non-empty strings.");
  toStored([text, options], "The question", limits.steer);
  return { text, options: options && [...options], policy: toPolicy({ roles, expiresIn, escalate, allowSelf }) };
}
