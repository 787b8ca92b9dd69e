// Claude rejects a whole request if one tool has a top-level property such as `$top` or `filter[id]`. Such a property has
// an alias in requests and responses only: the tool and the journal have its own name.
import querystring from "node:querystring";
import { isObject, type Json, type JsonObject } from "../../protocol/content.js";
import { getDigest } from "./digest.js";
import { mapValues } from "./tool-schema.js";

/** By property name. */
export type Aliases = ReadonlyMap<string, string>;

const LEGAL_NAME = /^[\w.-]{1,64}$/;

export const createAliases = ({ properties }: JsonObject): Aliases =>
  new Map(
    Object.keys(properties ?? {})
      .filter((name) => !LEGAL_NAME.test(name))
      .map((name) => [name, `${name.replace(/[^\w.-]/g, "_").slice(0, 55)}_${getDigest(name)}`]),
  );

export const applyAliases = (object: JsonObject, aliases: Aliases): JsonObject =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [aliases.get(name) ?? name, value]));

export const removeAliases = (args: JsonObject, aliases: Aliases): JsonObject =>
  applyAliases(args, new Map(aliases.entries().map(([name, alias]) => [alias, name])));

export function applySchemaAliases(original: JsonObject, aliases: Aliases): JsonObject {
  const schema: JsonObject = JSON.parse(JSON.stringify(original), (key, value: Json) =>
    key === "$ref" && typeof value === "string" ? redirectReference(value, aliases) : value,
  );
  // Descriptions and validation errors use the original name.
  const properties = mapValues(schema.properties as JsonObject, (property, name) => {
    if (!aliases.has(name) || !isObject(property)) return property;
    return { ...property, description: `The parameter ${JSON.stringify(name)}. ${property.description ?? ""}`.trim() };
  });
  const { required } = schema;
  return {
    ...schema,
    properties: applyAliases(properties, aliases),
    ...(Array.isArray(required) && { required: required.map((name) => aliases.get(String(name)) ?? name) }),
  };
}

const redirectReference = (reference: string, aliases: Aliases): string =>
  reference.replace(/(?<=^#\/properties\/)[^/]+/, (segment) => {
    const name = querystring.unescape(segment).replaceAll("~1", "/").replaceAll("~0", "~");
    return aliases.get(name) ?? segment;
  });
