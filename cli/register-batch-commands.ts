// Registers the batch, job and schedule commands. Their handlers are in commands/.
import { type Command, InvalidArgumentError, Option } from "commander";
import {
  APP_ARGUMENT_DESCRIPTION,
  addBudgetOptions,
  addJsonAndConnectionOptions,
  addLimitOption,
  addUserOptions,
  createLazyAction,
  createPriorityOption,
  parseNonEmptyString,
  parsePositiveInteger,
} from "./flags.js";

function parseDelimiter(text: string): string {
  const character = text === "tab" || text === "\\t" ? "\t" : text;
  if (/^[^"\r\n]$/.test(character)) return character;
  throw new InvalidArgumentError("Expected one character, or the word tab.");
}

const addAgentOptions = (command: Command): Command =>
  addUserOptions(command, "the user that the runs act for")
    .option("--agent <name>", "the agent to run, if the app exports several", parseNonEmptyString)
    .option("--context <json>", "JSON for tools and hooks, or @file");

export function registerBatchCommands(program: Command): void {
  const batchCommand = program
    .command("batch")
    .description("run an agent on each row of a file; rerun the command to resume the job")
    .argument("<app>", APP_ARGUMENT_DESCRIPTION)
    .argument("<file>", "CSV, TSV, JSON or JSON Lines, or - for standard input")
    .option("--concurrency <n>", "maximum concurrent rows (10)", parsePositiveInteger)
    .addOption(createPriorityOption("low"))
    .option("--batch-api [deadline]", "use the provider's batch API until the deadline (24 hours)", parseNonEmptyString)
    .option("--out <file>", "write the results to a .csv, .tsv, .jsonl or .json file", parseNonEmptyString)
    .option("--bom", "begin CSV results with the byte-order mark that Excel needs for UTF-8")
    .option("--id <id>", "the job id; a new id runs the same rows again, and repeats their writes", parseNonEmptyString)
    .option("--retry", "retry the job's failed and skipped rows")
    .option("--no-worker", "start no worker; use those already running")
    .optionsGroup("Reading the file:")
    .option("--key <column>", "the column that identifies a row, whose values must be unique", parseNonEmptyString)
    .option("--delimiter <character>", "the column delimiter, if detection is ambiguous", parseDelimiter)
    .option("--header-line <n>", "the header's line number, if detection is ambiguous", parsePositiveInteger)
    .option("--no-header", "the first row is data; name the columns column1, column2…")
    .option("--all-rows", "also run rows that look like totals or units")
    .optionsGroup("Options:");
  addBudgetOptions(addJsonAndConnectionOptions(addAgentOptions(batchCommand))).action(
    createLazyAction(() => import("./commands/batch.js"), "runBatch"),
  );

  const importHandlers = () => import("./commands/jobs.js");
  const jobsCommand = program.command("jobs").description("list, read, retry and cancel batch jobs");
  addJsonAndConnectionOptions(addLimitOption(jobsCommand.command("list", { isDefault: true })))
    .description("list jobs: open ones first, then the newest")
    .option("--agent <name>", "only this agent's jobs", parseNonEmptyString)
    .option("--schedule <id>", "only jobs that this schedule started", parseNonEmptyString)
    .action(createLazyAction(importHandlers, "listJobs"));
  const addJobCommand = (name: string, handler: "printJobResults" | "retryJob" | "cancelJob"): Command =>
    addJsonAndConnectionOptions(jobsCommand.command(name))
      .argument("<id>", "the job id")
      .action(createLazyAction(importHandlers, handler));
  addJobCommand("results", "printJobResults")
    .description("write the results so far as JSON Lines")
    .option("-f, --follow", "keep writing results until the job ends");
  addBudgetOptions(addJobCommand("retry", "retryJob").description("retry a job's failed and skipped items"));
  addJobCommand("cancel", "cancelJob").description("cancel the items that have started, and skip the rest");
}

export function registerScheduleCommands(program: Command): void {
  const importHandlers = () => import("./commands/schedule.js");
  const scheduleCommand = program.command("schedule").description("start an agent or a batch on a schedule");
  const overlapOption = new Option("--overlap <policy>", "what to do if the previous start is still running (skip)");
  const setCommand = scheduleCommand
    .command("set")
    .description("create or update a schedule, and show its next start times")
    .argument("<id>", "the schedule id")
    .argument("[app]", `${APP_ARGUMENT_DESCRIPTION}; required for a batch`)
    .option("--cron <expression>", 'minute, hour, day of month, month and day of week: "0 2 * * *"')
    .option("--timezone <zone>", "the time zone of --cron, such as Europe/Paris (UTC)")
    .option("--every <duration>", 'an interval, instead of --cron, such as "1 hour"')
    .option("--batch <name>", "the batch to start, if the app exports several", parseNonEmptyString)
    .option("--input <text>", "start an agent with this input, instead of a batch")
    .addOption(overlapOption.choices(["skip", "allow", "buffer"]));
  addBudgetOptions(addJsonAndConnectionOptions(addAgentOptions(setCommand))).action(
    createLazyAction(importHandlers, "setSchedule"),
  );

  addJsonAndConnectionOptions(scheduleCommand.command("list"))
    .description("list schedules, with their next start times")
    .action(createLazyAction(importHandlers, "listSchedules"));
  const descriptions = {
    show: "show a schedule and its next start times",
    pause: "pause a schedule",
    resume: "resume a paused schedule",
    trigger: "start a schedule's agent or batch now",
    delete: "delete a schedule; runs and jobs that have started continue",
  };
  for (const name of Object.keys(descriptions) as (keyof typeof descriptions)[]) {
    addJsonAndConnectionOptions(scheduleCommand.command(name))
      .description(descriptions[name])
      .argument("<id>", "the schedule id")
      .action(createLazyAction(importHandlers, `${name}Schedule`));
  }
}
