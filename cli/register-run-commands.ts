// Registers the app, run, approval, event and in-doubt commands. Their handlers are in commands/.

import { type Command, Option } from "commander";
import { RUN_STATUSES } from "../protocol/run.js";
import {
  APP_ARGUMENT_DESCRIPTION,
  addBudgetOptions,
  addConnectionOptions,
  addJsonAndConnectionOptions,
  addLimitOption,
  addUserOptions,
  createLazyAction,
  createPriorityOption,
  parseEndpoint,
  parseNonEmptyString,
  parsePositiveInteger,
} from "./flags.js";

const addFilterOptions = (command: Command, sinceDescription = "started since"): Command =>
  command
    .option("--agent <name>", "only this agent's runs", parseNonEmptyString)
    .addOption(new Option("--status <status>", "only runs with this status").choices(RUN_STATUSES))
    .option(
      "--since <time>",
      `only runs ${sinceDescription} a date or a duration ago: 2027-01-31, 12h`,
      parseNonEmptyString,
    );

export function registerAppCommands(program: Command): void {
  const runCommand = program
    .command("run")
    .description("run an agent once, live in the terminal")
    .argument("<app>", APP_ARGUMENT_DESCRIPTION)
    .argument("[input]", "the agent's input, or - to read it from standard input")
    .option("--agent <name>", "the agent to run, if the app exports several", parseNonEmptyString)
    .option("--id <id>", "the run id; without input, resume that run", parseNonEmptyString)
    .option("--key <key>", "if the agent has an open run with this key, resume it instead", parseNonEmptyString)
    .option("--file <path>", "attach an image, a PDF or a text file (repeatable)", (path, paths: string[] = []) => [
      ...paths,
      path,
    ])
    .option("--context <json>", "JSON for tools and hooks, or @file")
    .addOption(createPriorityOption("normal"))
    .option("--stream", "stream the model's text (the default on a terminal)")
    .option("--no-stream", "show each reply once it is complete")
    .option("--no-worker", "start no worker; use those already running")
    .option("--full", "do not truncate arguments or results");
  addBudgetOptions(addJsonAndConnectionOptions(addUserOptions(runCommand, "the user that the run acts for"))).action(
    createLazyAction(() => import("./commands/run.js"), "runAgent"),
  );

  addConnectionOptions(program.command("worker"))
    .description("run a worker for an app until stopped")
    .argument("<app>", APP_ARGUMENT_DESCRIPTION)
    .option("--concurrency <n>", "maximum concurrent model and tool calls (2000)", parsePositiveInteger)
    .option("--health <[host:]port>", "respond with 200 while the worker is healthy, and 503 otherwise", parseEndpoint)
    .option("--metrics <[host:]port>", "serve Prometheus metrics at /metrics", parseEndpoint)
    .action(createLazyAction(() => import("./commands/worker.js"), "runWorker"));

  addJsonAndConnectionOptions(program.command("check"))
    .description("validate an app, and check calls that await approval against it")
    .argument("<app>", APP_ARGUMENT_DESCRIPTION)
    .option("--offline", "only validate the app; do not connect to a server")
    .action(createLazyAction(() => import("./commands/check.js"), "checkApp"));
}

export function registerRunCommands(program: Command): void {
  const importQueryHandlers = () => import("./commands/query-runs.js");
  addJsonAndConnectionOptions(addLimitOption(addFilterOptions(program.command("runs"))))
    .description("list runs: open ones first, then the newest")
    .action(createLazyAction(importQueryHandlers, "listRuns"));

  addJsonAndConnectionOptions(program.command("show"))
    .description("show a run's timeline")
    .argument("<id>", "the run id")
    .option("-f, --follow", "follow the run until it ends")
    .option("--full", "do not truncate arguments or results")
    .action(createLazyAction(importQueryHandlers, "showRun"));

  addJsonAndConnectionOptions(addFilterOptions(program.command("export"), "open at any time since"))
    .description("write the audit trail as JSON Lines")
    .argument("[id]", "a run id; all runs by default")
    .action(createLazyAction(importQueryHandlers, "exportRuns"));

  const importControlHandlers = () => import("./commands/control.js");
  addJsonAndConnectionOptions(
    addUserOptions(addFilterOptions(program.command("steer")), "the sender (your login name)"),
  )
    .description("send a run a message, which it reads at its next turn")
    .usage("[options] [id] <text>")
    .argument("<id>", "the run id; omit it to use filters")
    .argument("[text]", "the message")
    .action(createLazyAction(importControlHandlers, "steerRuns"));

  const addControlCommand = (name: "pause" | "resume" | "cancel" | "retry", description: string): Command =>
    addJsonAndConnectionOptions(addFilterOptions(program.command(name)))
      .description(description)
      .argument("[id]", "the run id; omit it to use filters")
      .action(createLazyAction(importControlHandlers, `${name}Runs`));
  addControlCommand("pause", "pause a run before its next step");
  addControlCommand("resume", "resume a paused run");
  addControlCommand("cancel", "cancel a run, after any in-flight write finishes");
  addBudgetOptions(addControlCommand("retry", "retry a failed run from its last step"));
}

export function registerApprovalCommands(program: Command): void {
  const importHandlers = () => import("./commands/approvals.js");
  addJsonAndConnectionOptions(addLimitOption(program.command("approvals")))
    .description("list pending approval requests")
    .option("--agent <name>", "only this agent's approval requests", parseNonEmptyString)
    .option("--run <id>", "only this run's approval requests", parseNonEmptyString)
    .option("--role <role>", "only approval requests that this role may vote on", parseNonEmptyString)
    .action(createLazyAction(importHandlers, "listApprovals"));

  const addVoteCommand = (name: "approve" | "deny", description: string): Command =>
    addJsonAndConnectionOptions(addUserOptions(program.command(name), "the voter (your login name)"))
      .description(description)
      .argument("<id>", "the approval request id, from `perdure approvals`")
      .option("--note <text>", "a reason, kept in the audit trail")
      .action(createLazyAction(importHandlers, `${name}Request`));
  addVoteCommand("approve", "approve an approval request")
    .option("--args <json>", "the complete edited arguments, or @file")
    .option("--answer <text>", "the answer, if the approval request is a question");
  addVoteCommand("deny", "deny an approval request; the model receives the note");
}

export function registerEventCommands(program: Command): void {
  const importHandlers = () => import("./commands/events.js");
  addJsonAndConnectionOptions(program.command("send-event"))
    .description("send an event to a tool that waits, or will wait, for its key")
    .argument("<key>", "the event key")
    .argument("[data]", "JSON, @file, or - to read it from standard input; null by default")
    .option("--id <id>", "ignore a later event with the same key and id", parseNonEmptyString)
    .option("--ttl <duration>", "how long to keep the event if no wait consumes it (30 days)")
    .action(createLazyAction(importHandlers, "sendEvent"));

  addJsonAndConnectionOptions(addLimitOption(program.command("queued-events")))
    .description("list the events of a key that no wait has consumed, oldest first")
    .argument("<key>", "the event key")
    .action(createLazyAction(importHandlers, "listQueuedEvents"));
}

export function registerInDoubtCommands(program: Command): void {
  const importHandlers = () => import("./commands/in-doubt.js");
  addJsonAndConnectionOptions(addLimitOption(program.command("in-doubt")))
    .description("list calls that may or may not have taken effect, or show one")
    .argument("[id]", "an in-doubt call id; all unresolved calls by default")
    .option("--agent <name>", "only the calls of this agent and its sub-agents", parseNonEmptyString)
    .option("--run <id>", "only the calls of this run and its sub-agents", parseNonEmptyString)
    .action(createLazyAction(importHandlers, "showInDoubtCalls"));

  addJsonAndConnectionOptions(addUserOptions(program.command("resolve"), "the person who checked (your login name)"))
    .description("record whether an in-doubt call took effect")
    .argument("<id>", "the in-doubt call id, from `perdure in-doubt`")
    .option("--applied", "the call took effect")
    .option("--not-applied", "the call did not take effect")
    .option("--result <json>", "with --applied: what the tool would have returned, or @file")
    .option("--note <text>", "a note for the audit trail and the model")
    .action(createLazyAction(importHandlers, "resolveCall"));
}
