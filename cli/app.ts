import { statSync } from "node:fs";
import { relative, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { AnyAgent } from "../agent/agent.js";
import type { Batch } from "../agent/batch.js";
import type { AnyTool } from "../agent/tool.js";
import { isObject, type User } from "../protocol/content.js";
import { getErrorMessage } from "../protocol/errors.js";
import { createUsageError } from "./exit.js";
import { readText } from "./files.js";
import { sanitizeToSingleLine } from "./sanitize.js";

/** An app's agents, tools, batches and deps, in the shape that `createWorker` and `startEngine` accept. */
export interface AppDefinitions {
  agents: AnyAgent[];
  tools: AnyTool[];
  batches: Batch<never>[];
  deps: never;
}

/** The exports of an app module. */
export interface App {
  definitions: AppDefinitions;
  authenticate?: (request: Request) => User | undefined | Promise<User | undefined>;
}

export function assertAppFileExists(path: string): void {
  if (!statSync(path, { throwIfNoEntry: false })?.isFile())
    throw createUsageError(`The app file ${path} does not exist. Pass the .ts or .js module that exports your agents.`);
}

/** Loads a .ts or .js module, from an ES module project or a CommonJS one. */
export async function loadApp(path: string): Promise<App> {
  assertAppFileExists(path);
  // Validates the encoding. Node would load a file that is not UTF-8 and corrupt its prompts.
  await readText(path);
  const exported = await importAppExports(path);
  // An export may also be an array, as in `export const agents = [support, audit]`.
  const values = [...new Set(Object.values(exported).flat())];
  const filterByKind = <T>(kind: string): T[] =>
    values.filter((value) => isObject(value) && value.kind === kind) as T[];
  return {
    definitions: {
      agents: filterByKind("agent"),
      tools: filterByKind("tool"),
      batches: filterByKind("batch"),
      deps: (await exported.deps) as never,
    },
    authenticate: exported.authenticate as App["authenticate"],
  };
}

/** Loads the app at `path`, and throws if it exports no agent, tool or batch. */
export async function loadAppDefinitions(path: string): Promise<AppDefinitions> {
  const { definitions } = await loadApp(path);
  if (definitions.agents.length + definitions.tools.length + definitions.batches.length > 0) return definitions;
  throw createUsageError(
    `${path} exports no agent, tool or batch. Export one: \`export const support = agent({ … })\`.`,
  );
}

export const formatDefinitions = ({ agents, tools, batches }: AppDefinitions): string =>
  Object.entries({ agent: agents, tool: tools, batch: batches })
    .filter(([, items]) => items.length > 0)
    .map(([kind, items]) => {
      const pluralSuffix = kind === "batch" ? "es" : "s";
      return `${kind}${items.length > 1 ? pluralSuffix : ""} ${items.map(({ name }) => name).join(", ")}`;
    })
    .join("; ");

/** Returns the agent called `name` (the value of `--agent`), which is optional if the app exports exactly one. */
export function selectAgent({ agents }: AppDefinitions, name: string | undefined): AnyAgent {
  const [firstMatch, secondMatch] = name === undefined ? agents : agents.filter((agent) => agent.name === name);
  if (firstMatch && (!secondMatch || name)) return firstMatch;
  if (agents.length === 0) throw createUsageError("The app exports no agent. Export the one to run.");
  const problem = name === undefined ? "exports several agents" : `exports no agent named "${name}"`;
  throw createUsageError(`The app ${problem}. Set --agent to one of: ${agents.map((agent) => agent.name).join(", ")}.`);
}

async function importAppExports(path: string): Promise<Record<string, unknown>> {
  for (const tsx of await Promise.all([import("tsx/esm/api"), import("tsx/cjs/api")])) tsx.register();
  try {
    const module: Record<string, unknown> = await import(pathToFileURL(resolve(path)).href);
    // CommonJS exports arrive as the default export, and so does `export default { support, deps }`.
    const defaultExport = isObject(module.default) ? module.default : {};
    return {
      ...(isObject(defaultExport.default) && defaultExport.default),
      ...defaultExport,
      ...module,
      "~default": defaultExport.default,
    };
  } catch (error) {
    throw Object.assign(createUsageError(`${path} did not load: ${formatLoadError(error)}`), { cause: error });
  }
}

function formatLoadError(error: unknown): string {
  const message = sanitizeToSingleLine(
    getErrorMessage(error).replace(/^Transform failed.*?\n|\nRequire stack:.*/gs, ""),
  );
  // esbuild gives this error no code, so its message is the only way to identify it.
  if (message.includes("Top-level await"))
    return 'it uses top-level await in a CommonJS project. Set "type": "module" in package.json, or rename the file to .mts.';
  const frames =
    error instanceof Error ? (error.stack?.match(/(?<=^ +at (.* \()?)(file:)?\/.*:\d+(?=:\d+\)?$)/gm) ?? []) : [];
  const perdureDirectory = fileURLToPath(new URL("..", import.meta.url));
  const sourceLocation = frames
    .map((frame) => (frame.startsWith("file:") ? fileURLToPath(frame) : frame))
    .find((frame) => !frame.includes("node_modules") && !frame.startsWith(perdureDirectory));
  return sourceLocation ? `${message} (${relative(".", sourceLocation)})` : message;
}
