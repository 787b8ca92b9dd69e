import { randomUUID } from "node:crypto";
import { isObject } from "../../protocol/content.js";
import { getErrorName } from "../../protocol/errors.js";
import type { CallResult } from "../../protocol/events.js";
import type { CallOutcome, StoredResolution } from "../../protocol/in-doubt-record.js";
import { toTimestamp } from "../../protocol/time.js";
import { HOOK_TIMEOUT_MS, withHookTimeout } from "../hook-timeout.js";
import { validateArguments } from "./arguments.js";
import type { Attempt } from "./attempt.js";
import { prepareResult } from "./finalize.js";
import { toResult } from "./result.js";

export const createResolution = (
  outcome: CallOutcome,
  by: "verify" | "worker",
  result?: CallResult,
): StoredResolution => ({
  id: randomUUID(),
  outcome,
  by,
  at: toTimestamp(),
  result: outcome === "applied" ? result : undefined,
});

/** Calls the deployed `verify`. Anything but a clear answer, including a throw, leaves the call in doubt. */
export async function runVerify(attempt: Attempt): Promise<StoredResolution | undefined> {
  const { tool, call } = attempt;
  if (!tool?.verify) return undefined;
  // The attempt's own signal may have been aborted by its timeout.
  const ctx = { ...attempt.ctx, signal: AbortSignal.timeout(HOOK_TIMEOUT_MS), safepoint: () => {} };
  try {
    const parsed = await validateArguments(tool, call.args);
    if ("problem" in parsed) return undefined;
    const verification = await withHookTimeout("verify", tool.verify(parsed.value, ctx));
    if (verification === undefined) return undefined;
    if (verification?.outcome === "not_applied") return createResolution("not_applied", "verify");
    if (isObject(verification) && verification.outcome === "applied")
      return createResolution(
        "applied",
        "verify",
        await prepareResult(attempt, parsed.value, toResult(verification.result)),
      );
    logProblem(attempt, 'returned neither undefined nor { outcome: "applied" | "not_applied" }');
  } catch (error) {
    // Its message may contain user data.
    logProblem(attempt, `threw ${getErrorName(error)}`);
  }
  return undefined;
}

function logProblem({ call, ctx }: Attempt, problem: string): void {
  console.error(
    `The \`verify\` of tool "${call.name}" ${problem}, so call ${call.id} in run ${JSON.stringify(ctx.runId)} stays in doubt.`,
  );
}
