// Registers the commands for tool keys, limits and compensation. Their handlers are in commands/.
import { type Command, Option } from "commander";
import { KEY_STATUSES } from "../protocol/format-rules.js";
import { addJsonAndConnectionOptions, addLimitOption, addUserOptions, createLazyAction } from "./flags.js";

export function registerRuleCommands(program: Command): void {
  const importKeyHandlers = () => import("./commands/keys.js");
  addJsonAndConnectionOptions(addLimitOption(program.command("keys")))
    .description("list tool keys and who holds them, or show one")
    .argument("[tool]", "only this tool's keys")
    .argument("[key]", "show this key, with its waiters and releases")
    .addOption(new Option("--status <status>", "only keys with this status").choices(KEY_STATUSES))
    .action(createLazyAction(importKeyHandlers, "showKeys"));

  addJsonAndConnectionOptions(addUserOptions(program.command("release-key"), "who releases it (your login name)"))
    .description("permit a second write with a used key")
    .argument("<tool>", "the tool's name")
    .argument("<key>", "the key")
    .option("--note <text>", "a reason, kept in the audit trail")
    .action(createLazyAction(importKeyHandlers, "releaseKey"));

  addJsonAndConnectionOptions(addLimitOption(program.command("limits")))
    .description("list how much of each limit is used, or show one")
    .argument("[name]", "only the limit with this name")
    .argument("[key]", "show this key of the limit, with its reservations")
    .action(createLazyAction(() => import("./commands/limits.js"), "showLimits"));

  addJsonAndConnectionOptions(addUserOptions(program.command("compensate"), "who requests it (your login name)"))
    .description("undo an ended run's successful calls, newest first")
    .argument("<id>", "the run id")
    .option("--no-wait", "exit once the compensation has begun")
    .action(createLazyAction(() => import("./commands/compensate.js"), "compensateRun"));
}
