// Applies the options of `mcp()` to the tools that a server lists.
import { createHash } from "node:crypto";
import type { Tool } from "@modelcontextprotocol/client";
import { isObject } from "../../protocol/content.js";
import { getErrorMessage, PerdureError } from "../../protocol/errors.js";
import { assertKnownOptions, listOptionNames } from "../../protocol/options.js";
import type { Effect } from "../../protocol/tool-call.js";
import type { ToolContext } from "../context.js";
import { fromJsonSchema } from "../json-schema.js";
import type { HttpAddress, McpOptions, StdioAddress } from "../mcp.js";
import { type ResolvedTool, resolveTool, toLegalName } from "../resolved-tool.js";
import { ANY_OBJECT_SCHEMA } from "../schema.js";

const mcpOptionNames = listOptionNames<McpOptions & StdioAddress & HttpAddress>({
  command: true,
  args: true,
  env: true,
  cwd: true,
  url: true,
  headers: true,
  authProvider: true,
  allow: true,
  prefix: true,
  approval: true,
  effect: true,
  trustHints: true,
  timeout: true,
});

/** Needs no server, so that a mistake stops the worker when it starts. */
export function validateMcpOptions(options: McpOptions): void {
  assertKnownOptions(options, mcpOptionNames, "mcp()");
  if ("url" in options ? "command" in options : !options.command)
    throw new PerdureError("invalid", "mcp() needs either a `command` to start or the `url` of a server.");
  // The value is not quoted, because it may hold a token. `localhost:3000/mcp` parses, with the scheme `localhost`.
  if ("url" in options && !/^https?:$/.test(URL.parse(options.url)?.protocol ?? ""))
    throw new PerdureError(
      "invalid",
      'mcp() needs a valid `url` with the scheme http:// or https://, as in "http://localhost:3000/mcp".',
    );
  if ("args" in options && !Array.isArray(options.args ?? []))
    throw new PerdureError("invalid", `mcp() needs an array as \`args\`; received ${typeof options.args}.`);
  const { allow = [], trustHints = false, effect, approval, timeout } = options;
  if (!Array.isArray(allow))
    throw new PerdureError("invalid", `mcp() needs an array as \`allow\`; received ${typeof allow}.`);
  if (typeof trustHints !== "boolean")
    throw new PerdureError("invalid", `mcp() needs a boolean as \`trustHints\`; received ${typeof trustHints}.`);
  const shared = { name: "mcp", schema: ANY_OBJECT_SCHEMA, run: () => undefined, timeout };
  resolveTool({ ...shared, approval: typeof approval === "function" ? undefined : approval });
  for (const declared of isObject(effect) ? Object.values(effect) : [effect])
    resolveTool({ ...shared, effect: declared as Effect });
}

export interface McpToolList {
  tools: ResolvedTool[];
  /** One for each tool that was omitted, and for each name in the options that the server does not have. */
  warnings: string[];
}

type CallTool = (name: string, args: Record<string, unknown>, ctx: ToolContext) => unknown;

export async function resolveMcpTools(
  listedTools: Tool[],
  options: McpOptions,
  serverLabel: string,
  callTool: CallTool,
): Promise<McpToolList> {
  const { allow, prefix = "", approval, effect, timeout } = options;
  const toolsByName = new Map(listedTools.map((tool) => [tool.name, tool]));
  const warnings = Object.entries({ allow: allow ?? [], effect: isObject(effect) ? Object.keys(effect) : [] }).flatMap(
    ([option, names]) =>
      names
        .filter((name) => !toolsByName.has(name))
        .map(
          (name) =>
            `${serverLabel} has no tool "${name}", which \`${option}\` names. It has: ${[...toolsByName.keys()].join(", ")}.`,
        ),
  );
  // Servers do not guarantee an order, and every worker must send the same tools array.
  const allowedTools = [...toolsByName.values()]
    .filter(({ name }) => allow?.includes(name) ?? true)
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const toolsByLegalName = Map.groupBy(allowedTools, ({ name }) => toLegalName(prefix + name));
  const tools: ResolvedTool[] = [];
  for (const { name, description, inputSchema, annotations, _meta } of allowedTools) {
    const legalName = toLegalName(prefix + name);
    const label = `The input of tool "${name}" of ${serverLabel}`;
    try {
      if (_meta?.isUnusable)
        throw new Error(`${label} is not an object schema. Correct the schema, or remove the tool.`);
      tools.push(
        resolveTool({
          // Every colliding tool is renamed, so that a pending call can never reach a different tool.
          name: toolsByLegalName.get(legalName)?.length === 1 ? legalName : appendHash(legalName, name),
          description,
          schema: await fromJsonSchema(inputSchema, label),
          effect: getEffect(options, name, annotations),
          timeout,
          approval:
            typeof approval === "function"
              ? (args, ctx) => approval(args as Record<string, unknown>, { ...ctx, tool: name })
              : approval,
          run: (args, ctx) => callTool(name, args as Record<string, unknown>, ctx),
        }),
      );
    } catch (error) {
      warnings.push(`${getErrorMessage(error)} It is not offered to the model; \`allow\` can exclude it.`);
    }
  }
  return { tools, warnings };
}

const appendHash = (legalName: string, name: string): string =>
  `${legalName.slice(0, 55)}_${createHash("sha256").update(name).digest("hex").slice(0, 8)}`;

function getEffect({ effect, trustHints }: McpOptions, name: string, hints: Tool["annotations"]): Effect {
  const declared = typeof effect === "object" ? new Map(Object.entries(effect)).get(name) : effect;
  if (declared || !trustHints) return declared ?? "write";
  return hints?.readOnlyHint ? "read" : hints?.idempotentHint ? "idempotent" : "write";
}
