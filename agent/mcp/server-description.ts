// The parts of an error message that identify a server and its fix. Arguments, and a URL's path and query, may hold secrets.
import { existsSync, statSync } from "node:fs";
import { basename, parse } from "node:path";
import type { McpOptions, StdioAddress } from "../mcp.js";
import { listCauses } from "./errors.js";

const PACKAGE_LAUNCHERS = ["npx", "pnpx", "bunx", "uvx"];
const PACKAGE_PATTERN = /^(@[\w.-]+\/)?\w[\w.-]*(@[\w.-]+)?$/;
/** Excludes URLs and assignments. */
const SCRIPT_PATTERN = /^([a-z]:)?[^:=?]+\.([cm]?[jt]s|py|rb|sh)$/i;
/** The argument after any other option may be that option's value. */
const SELF_CONTAINED_OPTION_PATTERN = /^(-y|--yes|--[\w-]+=.*)$/s;

export function formatServerLabel(options: McpOptions): string {
  const name = "url" in options ? new URL(options.url).origin : formatCommand(options);
  return `MCP server "${name}"${options.prefix ? ` (prefix "${options.prefix}")` : ""}`;
}

/** Adds the script or package, because many servers share a `command` such as `node` or `npx`. */
function formatCommand({ command, args = [] }: StdioAddress): string {
  const remainingArgs = args.filter((arg) => !SELF_CONTAINED_OPTION_PATTERN.test(arg));
  const optionIndex = remainingArgs.findIndex((arg) => /^-/.test(arg));
  const operands = optionIndex === -1 ? remainingArgs : remainingArgs.slice(0, optionIndex);
  const script = operands.find((operand) => SCRIPT_PATTERN.test(operand));
  if (script) return `${command} ${basename(script)}`;
  const [packageName = ""] = operands;
  const isPackage = PACKAGE_LAUNCHERS.includes(parse(command).name) && PACKAGE_PATTERN.test(packageName);
  return isPackage ? `${command} ${packageName}` : command;
}

/** What to check after `error` prevented a connection or a tool list. */
export function suggestFix(options: McpOptions, error: unknown): string {
  if ("url" in options) {
    const isPathWrong = listCauses(error).some(({ status }) => status === 404 || status === 405);
    return isPathWrong ? "Check the path of its `url`." : "Check its `url` and credentials.";
  }
  // `spawn` reports a missing `cwd` with the same ENOENT as a missing `command`.
  const { cwd } = options;
  return cwd && !(existsSync(cwd) && statSync(cwd).isDirectory())
    ? `Check its \`cwd\`: "${cwd}" is not a directory.`
    : "Check its `command`, and its stderr.";
}
