// Native structured output. The instructions contain the complete schema, and the engine validates against it either way.
import type { Model } from "../../agent/model-list.js";
import { getProviderCapabilities } from "../../agent/provider-capabilities.js";
import type { Schema } from "../../agent/schema.js";
import { isObject, type Json, type JsonObject } from "../../protocol/content.js";
import { mapValues } from "./tool-schema.js";
import { isForced, type TurnConfig } from "./turn-config.js";

const strictSchemas = new WeakMap<Schema, JsonObject | undefined>();

/** Returns the AI SDK's `responseFormat`, or `undefined` if it could prevent a tool call or a valid answer. */
export function getResponseFormat(model: Model, { output, tools, choice }: TurnConfig): object | undefined {
  const { structuredOutput } = getProviderCapabilities(model);
  const isSupported = structuredOutput === "withTools" || (structuredOutput === "withoutTools" && tools.length === 0);
  // Providers reject it together with a forced call, or with the citations of their own tools.
  if (!isSupported || isForced(choice) || tools.some((tool) => tool.providerDefinition)) return undefined;
  if (output?.json.type !== "object") return undefined;
  const schema = strictSchemas.getOrInsertComputed(output, ({ json }) => toStrictSchema(json));
  return schema && { type: "json", schema };
}

/** The shape that `node` describes, in the subset that every provider enforces, or `undefined` if it has no such form. */
function toStrictSchema(node: Json | undefined): JsonObject | undefined {
  if (!isObject(node) || node.$ref || node.allOf || node.prefixItems) return undefined;
  const { type, description, properties, required = [], additionalProperties, anyOf = node.oneOf } = node;
  const annotations: JsonObject = description ? { description } : {};
  if (Array.isArray(anyOf)) {
    const branches = anyOf.map(toStrictSchema);
    return branches.every((branch) => branch !== undefined) ? { ...annotations, anyOf: branches } : undefined;
  }
  if (type === "array") {
    const items = toStrictSchema(node.items);
    return items && { ...annotations, type, items };
  }
  if (type === "object") {
    if (!isObject(properties) || additionalProperties || !Array.isArray(required)) return undefined;
    const strictProperties = mapValues(properties, (property) => toStrictSchema(property) ?? null);
    const isStrict = Object.entries(strictProperties).every(([name, property]) => property && required.includes(name));
    if (!isStrict) return undefined;
    return { ...annotations, type, properties: strictProperties, required, additionalProperties: false };
  }
  const values = node.const === undefined ? node.enum : [node.const];
  return type ? { ...annotations, type, ...(values && { enum: values }) } : undefined;
}
