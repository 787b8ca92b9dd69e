// Options and option parsers shared by the commands. `perdure --help` loads this file, so keep its imports light.
import { type Command, InvalidArgumentError, Option } from "commander";
import { PRIORITIES, type Priority } from "../protocol/priority.js";

export interface ConnectionFlags {
  address?: string;
  namespace?: string;
  taskQueue?: string;
  dataDir?: string;
}

export interface JsonFlag {
  json?: boolean;
}

/** Maps each connection flag's command-line name to its value, for passing to another command. */
export const getConnectionFlagValues = (flags: ConnectionFlags): Record<string, string | undefined> => ({
  address: flags.address,
  namespace: flags.namespace,
  "task-queue": flags.taskQueue,
  "data-dir": flags.dataDir,
});

/** Secrets have no flags: they are read only from the environment. */
export const addConnectionOptions = (command: Command): Command =>
  command
    .optionsGroup("Connection:")
    .option(
      "--address <host:port>",
      "an external Temporal server, instead of the embedded one (TEMPORAL_ADDRESS)",
      parseNonEmptyString,
    )
    .option("--namespace <name>", "the Temporal namespace (TEMPORAL_NAMESPACE)", parseNonEmptyString)
    .option("--task-queue <name>", "the task queue (PERDURE_TASK_QUEUE)", parseNonEmptyString)
    .option("--data-dir <directory>", "the embedded server's data directory (PERDURE_DATA_DIR)", parseNonEmptyString)
    .optionsGroup("Options:");

export const addJsonAndConnectionOptions = (command: Command): Command =>
  addConnectionOptions(command.option("--json", "print JSON"));

export const createPriorityOption = (defaultPriority: Priority): Option =>
  new Option("--priority <level>", `which calls go first under a quota (${defaultPriority})`).choices(PRIORITIES);

type Action = (...args: never[]) => Promise<number | undefined> | Promise<void>;

/**
 * Creates a commander action that imports its handler on first use. The handler receives the positional arguments, then
 * the flags, and may return an exit code.
 */
export const createLazyAction =
  <Name extends string>(importModule: () => Promise<Record<NoInfer<Name>, Action>>, exportName: Name) =>
  async (...args: unknown[]): Promise<void> => {
    process.exitCode = (await (await importModule())[exportName](...(args as never[]))) ?? undefined;
  };

/** Rejects a blank value, so that an unset shell variable cannot widen a filter or select the default server. */
export function parseNonEmptyString(text: string): string {
  if (text.trim()) return text;
  throw new InvalidArgumentError("Expected a non-empty value.");
}

export function parsePositiveInteger(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a positive integer.");
}

export function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Expected a port from 0 to 65535.");
}

export function parsePositiveNumber(text: string): number {
  if (/^\d+(\.\d+)?$/.test(text) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Expected a positive number, such as 2.50.");
}

export interface Endpoint {
  host?: string;
  port: number;
}

/** Parses `port` or `host:port`. */
export function parseEndpoint(text: string): Endpoint {
  const colonIndex = text.lastIndexOf(":");
  return { host: text.slice(0, Math.max(0, colonIndex)) || undefined, port: parsePort(text.slice(colonIndex + 1)) };
}

/** Parses comma-separated names. `previous` holds the names from earlier occurrences of the flag. */
export const parseNameList = (text: string, previous: string[] = []): string[] => [
  ...previous,
  ...text.split(",").map((name) => parseNonEmptyString(name).trim()),
];

/** Adds the flags that `parseBudget` reads. */
export const addBudgetOptions = (command: Command): Command =>
  command
    .optionsGroup("Budget:")
    .option("--max-turns <n>", "maximum model calls", parsePositiveInteger)
    .option("--max-tokens <n>", "maximum input plus output tokens", parsePositiveInteger)
    .option("--max-usd <dollars>", "maximum cost; requires the agent's pricing", parsePositiveNumber)
    .option("--max-time <duration>", "maximum active time, excluding approvals and waits")
    .optionsGroup("Options:");

export const APP_ARGUMENT_DESCRIPTION = "the .ts or .js module that exports the agents";

export const addLimitOption = (command: Command): Command =>
  command.option("--limit <n>", "maximum number of entries (50, or all with --json)", parsePositiveInteger);

export const addUserOptions = (command: Command, userDescription: string): Command =>
  command
    .option("--user <id>", userDescription, parseNonEmptyString)
    .option("--roles <names>", "the user's roles, comma-separated", parseNameList);
