// The interactive prompt loop that approval requests and in-doubt calls share.
import { createInterface } from "node:readline/promises";
import type { User } from "../protocol/content.js";
import { ApprovalError, PerdureError } from "../protocol/errors.js";
import { colorize, printLine } from "./output.js";
import { sanitizeToSingleLine } from "./sanitize.js";

const PROMPT_INDENT = " ".repeat(11);

/** Resolves with the entered line, or `undefined` if the prompt is aborted or stdin ends. */
export type Prompt = (question: string, prefill?: string) => Promise<string | undefined>;

export type PromptResult<Decision> = Decision | "defer" | "reprompt";

interface DecisionSteps<Decision> {
  /** Polled while the prompt is open, because another user may decide first. `true` closes the prompt. */
  isStale(): Promise<boolean>;
  read(prompt: Prompt): Promise<PromptResult<Decision>>;
  submit(decision: Decision): Promise<unknown>;
}

/** Prompts until a decision is accepted or no longer needed. Resolves with `true` if the user defers it. */
export async function promptForDecision<Decision extends object>(
  { isStale, read, submit }: DecisionSteps<Decision>,
  stopSignal: AbortSignal,
): Promise<boolean> {
  const promptController = new AbortController();
  const signal = AbortSignal.any([stopSignal, promptController.signal]);
  const abortIfStale = async (): Promise<void> => {
    if (await isStale()) promptController.abort();
  };
  using _pollTimer = setInterval(() => abortIfStale().catch(() => {}), 1000);
  for (;;) {
    try {
      const result = await read((question, prefill) => readLine(question, signal, prefill));
      if (signal.aborted || result === "defer") return !signal.aborted;
      if (result === "reprompt") continue;
      await submit(result);
      return false;
    } catch (error) {
      if (!(error instanceof ApprovalError || error instanceof PerdureError)) throw error;
      printLine(PROMPT_INDENT + colorize("red", sanitizeToSingleLine(error.message)));
      if (error.code === "not_pending" || error.code === "expired") return false;
    }
  }
}

export const formatUserLabel = ({ id, roles }: User): string =>
  sanitizeToSingleLine(roles ? `${id} (${roles.join(", ")})` : id);

async function readLine(question: string, signal: AbortSignal, prefill = ""): Promise<string | undefined> {
  if (signal.aborted || process.stdin.readableEnded) return undefined;
  const readline = createInterface({ input: process.stdin, output: process.stdout });
  // readline intercepts Ctrl-C, so raise the signal again for the process's handler.
  readline.on("SIGINT", () => process.kill(process.pid, "SIGINT"));
  const answer = readline.question(`${PROMPT_INDENT}${colorize("bold", question)} › `, { signal });
  readline.write(prefill);
  const closed = new Promise<undefined>((resolve) => readline.once("close", () => resolve(undefined)));
  const line = await Promise.race([answer, closed]).catch(() => undefined);
  readline.close();
  return line?.trim();
}
