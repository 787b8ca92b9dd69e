// The tools as they are sent. A definition depends on its tool and the model alone, so it is byte-identical in every turn.
import { hash } from "node:crypto";
import type { Model } from "../../agent/model-list.js";
import { getProviderCapabilities } from "../../agent/provider-capabilities.js";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import { toWellFormed } from "../../protocol/json.js";
import { type Aliases, applySchemaAliases, createAliases } from "./property-aliases.js";
import { toPortableSchema } from "./tool-schema.js";

export interface ToolDefinition {
  /** An element of the AI SDK's `tools`. */
  sdkTool: object;
  digest: string;
  /** Set if the model knows some properties by other names. */
  aliases?: Aliases;
}

const createDefinition = (sdkTool: object, identity: unknown[]): ToolDefinition => ({
  sdkTool: toWellFormed(sdkTool),
  digest: hash("sha256", JSON.stringify(identity), "base64"),
});

const createFunctionDefinition = (name: string, description: string, inputSchema: object): ToolDefinition =>
  createDefinition({ type: "function", name, description, inputSchema }, [name, description, inputSchema]);

/** Offered if no tool is active and the provider `requiresToolsForHistory`. */
export const PLACEHOLDER_TOOL = createFunctionDefinition(
  "no_tool_available",
  "No tool is available in this turn. Do not call this one: answer in text.",
  { type: "object", properties: {} },
);

const definitions = new WeakMap<ResolvedTool, { plain: ToolDefinition; aliased?: ToolDefinition }>();

export function getToolDefinition(tool: ResolvedTool, model: Model): ToolDefinition {
  const { plain, aliased } = definitions.getOrInsertComputed(
    tool,
    ({ name, description, schema, providerDefinition }) => {
      if (providerDefinition) {
        const { id, args } = providerDefinition;
        return { plain: createDefinition({ type: "provider", id, name, args }, [name, id, args]) };
      }
      const inputSchema = toPortableSchema(schema.json);
      const plain = createFunctionDefinition(name, description, inputSchema);
      const aliases = createAliases(inputSchema);
      if (aliases.size === 0) return { plain };
      return {
        plain,
        aliased: { ...createFunctionDefinition(name, description, applySchemaAliases(inputSchema, aliases)), aliases },
      };
    },
  );
  return aliased && getProviderCapabilities(model).restrictsPropertyNames ? aliased : plain;
}
