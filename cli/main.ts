#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { allowProcessWideV8Flags } from "../worker/overrides/v8-heap-flags.js";
import { exitCodes, reportError } from "./exit.js";
import { loadEnvFile } from "./files.js";
import { flushOutput, redirectConsoleToStderr } from "./output.js";
import { registerBatchCommands, registerScheduleCommands } from "./register-batch-commands.js";
import { registerConsoleCommands } from "./register-console-commands.js";
import { registerRuleCommands } from "./register-rule-commands.js";
import {
  registerAppCommands,
  registerApprovalCommands,
  registerEventCommands,
  registerInDoubtCommands,
  registerRunCommands,
} from "./register-run-commands.js";
import { sanitizeToSingleLine } from "./sanitize.js";

const program = new Command("perdure")
  .description("Durable runs for tool-using agents, on Temporal.")
  .version(createRequire(import.meta.url)("perdure/package.json").version)
  .configureOutput({ outputError: (message, write) => write(`${sanitizeToSingleLine(message)}\n`) })
  .exitOverride()
  .configureHelp({
    subcommandTerm: (command) => `${command.name()} ${command.usage().replace("[options]", "").trim()}`,
  })
  .hook("preAction", loadEnvFile)
  .hook("preAction", allowProcessWideV8Flags)
  .hook("preAction", (_program, command) => {
    // A command that accepts --json may have its stdout parsed, so keep the app's logs out of it.
    if (command.options.some(({ long }) => long === "--json")) redirectConsoleToStderr();
  });

// The register-*.ts files import only flags.ts. Handlers are imported on demand, which keeps startup fast.
registerAppCommands(program.commandsGroup("Apps:"));
registerConsoleCommands(program);
registerRunCommands(program.commandsGroup("Runs:"));
registerApprovalCommands(program.commandsGroup("Approvals:"));
registerEventCommands(program.commandsGroup("Events:"));
registerInDoubtCommands(program.commandsGroup("In-doubt calls:"));
registerRuleCommands(program.commandsGroup("Keys, limits and compensation:"));
registerBatchCommands(program.commandsGroup("Batches and schedules:"));
registerScheduleCommands(program);
program.commandsGroup("Help:").helpCommand("help [command]", "show a command's options");

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode && exitCodes.usageError;
  else process.exitCode = reportError(error);
}
await flushOutput();
// Exit explicitly, because the app's open connections and timers would keep the process alive.
process.exit();
