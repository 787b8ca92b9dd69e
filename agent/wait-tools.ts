// Ready-made tools that let a model wait.
import { z } from "zod";
import { getErrorMessage, ToolError } from "../protocol/errors.js";
import { assertKnownOptions } from "../protocol/options.js";
import { toPolicy } from "../protocol/policy.js";
import type { QuestionOptions } from "../protocol/question.js";
import { type Duration, formatDuration, toMillis } from "../protocol/time.js";
import { getWaitDeadline, type WaitOutcome, type WaitRequest } from "../protocol/wait.js";
import { type Tool, tool } from "./tool.js";
import { getWaitRequest, WAIT_TIME_ADVICE, type Wait, waitForAnswer, waitForTime } from "./wait.js";

interface WaitToolOptions {
  name?: string;
  description?: string;
}

export interface SleepToolOptions extends WaitToolOptions {
  /** The longest sleep that the model may ask for. 30 days by default. */
  max?: Duration;
}

/** Without `roles`, `allowSelf` is true by default, so that the run's own user can answer. */
export interface QuestionToolOptions extends WaitToolOptions, Omit<QuestionOptions, "options"> {}

/** A tool, `sleep` by default, with which the model suspends its run for a duration or until a time. */
export function createSleepTool(options: SleepToolOptions = {}): Tool<{ duration: string }, WaitOutcome<undefined>> {
  assertKnownOptions(options, ["name", "description", "max"], "createSleepTool()");
  const maxMillis = toMillis(options.max ?? "30 days", "The `max` of createSleepTool()");
  const maxText = typeof options.max === "string" ? options.max : formatDuration(maxMillis);
  const durationDescription = `A duration with its unit, such as "2 hours" or "3 days", or an ISO 8601 time with its UTC offset. At most ${maxText} from now.`;
  return tool({
    name: options.name ?? "sleep",
    description: options.description ?? "Wait for some time, then continue.",
    input: z.object({ duration: z.string().describe(durationDescription) }),
    effect: "read",
    run({ duration }) {
      const wait = createSleep(duration);
      const now = Date.now();
      if (Number(getWaitDeadline(getWaitRequest(wait) as WaitRequest, now)) - now <= maxMillis) return wait;
      throw new ToolError(`\`duration\` is ${duration}, and the longest sleep is ${maxText}.`);
    },
  });
}

/** A tool, `ask_question` by default, with which the model puts a question in the inbox and waits for the answer. */
export function createQuestionTool(
  options: QuestionToolOptions = {},
): Tool<{ question: string; options?: string[] | null }, WaitOutcome<undefined>> {
  const knownNames = ["name", "description", "roles", "expiresIn", "escalate", "allowSelf"];
  assertKnownOptions(options, knownNames, "createQuestionTool()");
  const { name = "ask_question", description = "Ask a person a question, and wait for the answer.", ...rest } = options;
  const policy = toPolicy({ ...rest, allowSelf: rest.allowSelf ?? rest.roles === undefined });
  return tool({
    name,
    description,
    input: z.object({
      question: z.string().describe("The whole question. The person sees nothing of this conversation."),
      options: z.array(z.string()).nullish().describe("The answers to choose from. Omit it for a free-text answer."),
    }),
    effect: "read",
    run({ question, options: choices }) {
      try {
        return waitForAnswer(question, { ...policy, options: choices?.length ? choices : undefined });
      } catch (error) {
        throw new ToolError(getErrorMessage(error));
      }
    },
  });
}

function createSleep(duration: string): Wait<undefined> {
  try {
    // A bare number would mean milliseconds, which no model intends.
    if (Number.isNaN(Number(duration))) return waitForTime(duration);
  } catch {}
  throw new ToolError(`\`duration\` is ${JSON.stringify(duration)}. ${WAIT_TIME_ADVICE}`);
}
