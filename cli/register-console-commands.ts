// Registers the commands that serve the console. Their handlers are in console/.
import type { Command } from "commander";
import {
  APP_ARGUMENT_DESCRIPTION,
  addConnectionOptions,
  createLazyAction,
  parseNameList,
  parseNonEmptyString,
  parsePort,
} from "./flags.js";

const addConsoleOptions = (command: Command, defaultRoles: string): Command =>
  addConnectionOptions(
    command
      .option(
        "--host <host>",
        "the host to listen on; unless it is loopback, the app must export `authenticate`",
        parseNonEmptyString,
        "127.0.0.1",
      )
      .option("--port <n>", "the console's port (4280, or a free one)", parsePort)
      .option("--user <id>", "the user that the printed link signs in as (your login name)", parseNonEmptyString)
      .option("--roles <names>", `the user's roles, comma-separated (${defaultRoles})`, parseNameList)
      .option("--operators <roles>", "only these roles may start and control runs and jobs (everyone)", parseNameList),
  );

export function registerConsoleCommands(program: Command): void {
  addConsoleOptions(program.command("dev"), "every role that an approval request accepts")
    .description("run the server, a worker and the console, and reload the app when it changes")
    .argument("<app>", APP_ARGUMENT_DESCRIPTION)
    .action(createLazyAction(() => import("./console/dev.js"), "runDevServer"));

  addConsoleOptions(program.command("console"), "none")
    .description("serve the approval inbox and a live view of every run")
    .argument("[app]", "a .ts or .js module that exports `authenticate`")
    .action(createLazyAction(() => import("./console/serve.js"), "serveConsole"));
}
