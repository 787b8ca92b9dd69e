import type { Schedule, ScheduleOptions } from "../../client/index.js";
import { formatDuration } from "../../protocol/time.js";
import { loadAppDefinitions, selectAgent } from "../app.js";
import { warnIfNoWorker, withClient } from "../connection.js";
import { createUsageError } from "../exit.js";
import type { ConnectionFlags, JsonFlag } from "../flags.js";
import { formatTimeBetween, joinWithSeparator } from "../format.js";
import { printJson, printLine } from "../output.js";
import { type ActorFlags, type BudgetFlags, parseBudget, parseDuration, readActor } from "../parse-flags.js";
import { printList } from "../print-list.js";
import { sanitizeToSingleLine } from "../sanitize.js";
import { printTable } from "../table.js";

type Flags = ConnectionFlags & JsonFlag;

interface SetFlags extends Flags, ActorFlags, BudgetFlags {
  cron?: string;
  timezone?: string;
  every?: string;
  overlap?: ScheduleOptions["overlap"];
  batch?: string;
  agent?: string;
  input?: string;
}

export async function setSchedule(id: string, appPath: string | undefined, flags: SetFlags): Promise<void> {
  const options = {
    ...parseTiming(flags),
    ...(await resolveTarget(appPath, flags)),
    overlap: flags.overlap,
    budget: parseBudget(flags),
  };
  await withClient(flags, async (client) => {
    printSchedule(await client.schedules.set(id, options as ScheduleOptions), flags);
    await warnIfNoWorker(client, flags);
  });
}

function parseTiming({ cron, timezone, every }: SetFlags): object {
  if ((cron === undefined) === (every === undefined))
    throw createUsageError('Pass exactly one of --cron "0 2 * * *" and --every "1 hour".');
  if (every === undefined) return { cron, timezone };
  if (timezone !== undefined)
    throw createUsageError("--timezone does not apply to --every. For a time of day, use --cron.");
  return { every: parseDuration(every, "--every") };
}

async function resolveTarget(appPath: string | undefined, flags: SetFlags): Promise<object> {
  const definitions = appPath === undefined ? undefined : await loadAppDefinitions(appPath);
  const actor = await readActor(flags);
  if (flags.input !== undefined && flags.batch === undefined) {
    const agent = definitions ? selectAgent(definitions, flags.agent) : flags.agent;
    if (!agent) throw createUsageError("Pass the app, or name the agent with --agent.");
    return { agent, input: flags.input, ...actor };
  }
  if (flags.agent || flags.input !== undefined || actor.user || actor.context !== undefined) {
    throw createUsageError(
      "An agent requires --input. A batch does not accept --agent, --input, --user or --context, because it defines its own items.",
    );
  }
  if (!definitions) throw createUsageError("Pass the app that exports the batch, or --agent and --input.");
  const batchNames = definitions.batches.map(({ name }) => name);
  const [batch, secondMatch] = definitions.batches.filter(({ name }) => name === (flags.batch ?? name));
  if (batch && !secondMatch) return { batch };
  throw createUsageError(
    batchNames.length > 0
      ? `Set --batch to one of: ${batchNames.join(", ")}.`
      : "The app exports no batch. To schedule an agent, pass --input.",
  );
}

export const listSchedules = (flags: Flags): Promise<void> =>
  withClient(flags, (client) =>
    printList(client.schedules.list(), { ...flags, limit: Infinity }, "No schedules.", (schedules) =>
      printTable(
        ["id", "starts", "when", "next"],
        schedules.map((schedule) => [
          schedule.id,
          formatTarget(schedule),
          formatTiming(schedule),
          schedule.next[0] ? formatStartTime(schedule.next[0], schedule) : { text: "paused", style: "yellow" },
        ]),
      ),
    ),
  );

/** Creates a handler that calls `method`, if given, and then prints the schedule. */
const createShowHandler =
  (method?: "pause" | "resume") =>
  (id: string, flags: Flags): Promise<void> =>
    withClient(flags, async ({ schedules }) => {
      if (method) await schedules[method](id);
      printSchedule(await schedules.get(id), flags);
    });

export const showSchedule = createShowHandler();
export const pauseSchedule = createShowHandler("pause");
export const resumeSchedule = createShowHandler("resume");

export const triggerSchedule = (id: string, flags: Flags): Promise<void> =>
  withClient(flags, async (client) => {
    await client.schedules.trigger(id);
    printConfirmation(id, "triggered", flags);
    await warnIfNoWorker(client, flags);
  });

export const deleteSchedule = (id: string, flags: Flags): Promise<void> =>
  withClient(flags, async (client) => {
    await client.schedules.delete(id);
    printConfirmation(id, "deleted", flags);
  });

const printConfirmation = (id: string, action: string, { json }: Flags): void =>
  json ? printJson({ id, [action]: true }) : printLine(sanitizeToSingleLine(`Schedule ${id} was ${action}.`));

const formatTarget = ({ batch, agent }: Schedule): string => (batch ? `batch ${batch}` : `agent ${agent}`);
const formatTiming = ({ cron, timezone, every }: Schedule): string =>
  every ? `every ${formatDuration(every)}` : `${cron} (${timezone})`;

/** Formats `at` in the schedule's time zone, or in local time if it has none. */
function formatStartTime(at: string, { timezone: timeZone }: Schedule): string {
  const date = new Date(at);
  const day = date.toLocaleDateString("en", { timeZone, weekday: "short" });
  const time = date.toLocaleTimeString("en-GB", { timeZone, timeStyle: "long" });
  return `${day} ${date.toLocaleDateString("sv", { timeZone })} ${time}, in ${formatTimeBetween(new Date().toISOString(), at)}`;
}

function printSchedule(schedule: Schedule, { json }: Flags): void {
  if (json) {
    printJson(schedule);
    return;
  }
  printLine(
    sanitizeToSingleLine(
      joinWithSeparator(schedule.id, formatTarget(schedule), formatTiming(schedule), `overlap: ${schedule.overlap}`),
    ),
  );
  printLine(schedule.paused ? "It is paused." : "Next starts:");
  for (const at of schedule.next.slice(0, 5)) printLine(`  ${formatStartTime(at, schedule)}`);
}
