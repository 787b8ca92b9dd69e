// The interactive prompt that `perdure run` shows for a call that `inDoubt.wait` has suspended.
import type { Client, InDoubtCall, ResolveOptions } from "../client/index.js";
import { isAwaitingResolution } from "./in-doubt-events.js";
import { getLoginName } from "./parse-flags.js";
import { formatUserLabel, type Prompt, type PromptResult, promptForDecision } from "./prompt.js";

/** Prompts for the outcome of `call`. Resolves with `true` if the user defers the decision. */
export const promptForResolution = (client: Client, call: InDoubtCall, stopSignal: AbortSignal): Promise<boolean> =>
  promptForDecision<ResolveOptions>(
    {
      isStale: async () => !(await isAwaitingResolution(client, await client.inDoubtCalls.get(call.id))),
      read: (prompt) => readResolution(call, prompt),
      submit: (options) => client.inDoubtCalls.resolve(call.id, options),
    },
    stopSignal,
  );

async function readResolution({ roles }: InDoubtCall, prompt: Prompt): Promise<PromptResult<ResolveOptions>> {
  const id = getLoginName() ?? (await prompt("Your user id: (Enter to leave it unresolved)"));
  if (!id) return "defer";
  const user = { id, roles: roles?.slice(0, 1) };
  // A resolution is final, so there is no default answer and no abbreviation.
  const reply = await prompt(`Resolve as ${formatUserLabel(user)}? applied, not applied, later`);
  if (reply === undefined || /^l(ater)?$/i.test(reply)) return "defer";
  const match = /^(not[ _-])?applied(?:\s*:\s*(.*))?$/i.exec(reply);
  return match ? { user, outcome: match[1] ? "not_applied" : "applied", note: match[2] || undefined } : "reprompt";
}
