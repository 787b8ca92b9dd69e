import { formatCompensation, waitForCompensation } from "../compensation.js";
import { warnIfNoWorker, withExistingDataClient } from "../connection.js";
import { createInterruptSignal, exitCodes } from "../exit.js";
import type { ConnectionFlags, JsonFlag } from "../flags.js";
import { printJson, printLine } from "../output.js";
import { resolveUser, type UserFlags } from "../parse-flags.js";

type CompensateFlags = ConnectionFlags & JsonFlag & UserFlags & { wait: boolean };

export function compensateRun(id: string, flags: CompensateFlags): Promise<number> {
  const user = resolveUser(flags);
  return withExistingDataClient(flags, async (client) => {
    const signal = createInterruptSignal();
    const begun = await client.run(id).compensate({ user, wait: false });
    if (begun.status !== "completed") await warnIfNoWorker(client, flags);
    const compensation = flags.wait ? await waitForCompensation(client, begun, flags, signal) : begun;
    if (flags.json) printJson(compensation);
    else printLine(formatCompensation(flags, compensation));
    if (compensation.status === "failed") return exitCodes.failed;
    if (compensation.status === "cancelled") return exitCodes.cancelled;
    return compensation.status !== "completed" && signal.aborted ? exitCodes.interrupted : exitCodes.ok;
  });
}
