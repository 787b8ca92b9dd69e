// Rewrites a tool's JSON Schema to a form that every provider accepts. Arguments are validated against the original.
import { isObject, type Json, type JsonObject } from "../../protocol/content.js";
import { toCanonicalJson } from "../../protocol/json.js";

const SUBSCHEMA_KEYWORDS = new Set([
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"],
  ...["additionalProperties", "unevaluatedProperties", "propertyNames"],
  ...["allOf", "anyOf", "oneOf", "not", "if", "then", "else"],
]);
const SUBSCHEMA_MAP_KEYWORDS = new Set([
  ...["properties", "patternProperties", "dependencies", "dependentSchemas"],
  ...["definitions", "$defs"],
]);
const COMBINATORS = ["allOf", "anyOf", "oneOf"];
/** Anthropic and OpenAI reject these at the root. */
const NESTED_ONLY_KEYWORDS = [...COMBINATORS, "not", "enum", "const"];

export const toPortableSchema = (schema: JsonObject): JsonObject => flattenRoot(toDraft2020(schema) as JsonObject);

export const mapValues = (object: JsonObject, convert: (value: Json, key: string) => Json): JsonObject =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, convert(value, key)]));

const asObject = (value: Json | undefined): JsonObject => (isObject(value) ? value : {});
const asArray = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);

/** Replaces the forms of drafts 3 to 7 that are invalid in 2020-12, which Anthropic checks against its metaschema. */
function toDraft2020(node: Json): Json {
  if (Array.isArray(node)) return node.map(toDraft2020);
  if (!isObject(node)) return node;
  const { $schema: _, id: __, ...keywords } = node;
  const { additionalItems, ...schema } = mapValues(keywords, (value, keyword) => {
    if (SUBSCHEMA_MAP_KEYWORDS.has(keyword)) return mapValues(asObject(value), toDraft2020);
    return SUBSCHEMA_KEYWORDS.has(keyword) ? toDraft2020(value) : value;
  });
  if (Array.isArray(schema.items)) Object.assign(schema, { prefixItems: schema.items, items: additionalItems || {} });
  if (additionalItems === false && schema.prefixItems) schema.maxItems ??= asArray(schema.prefixItems).length;
  // OpenAI requires `items` in every array schema.
  if ([schema.type].flat().includes("array")) schema.items ??= {};
  for (const [exclusive, inclusive] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ] as const) {
    const bound = schema[inclusive];
    if (schema[exclusive] === true && bound !== undefined) {
      schema[exclusive] = bound;
      delete schema[inclusive];
    } else if (typeof schema[exclusive] === "boolean") delete schema[exclusive];
  }
  if (!Array.isArray(schema.required)) delete schema.required;
  if (typeof schema.$id === "string" && /^#./.test(schema.$id)) {
    schema.$anchor = schema.$id.slice(1);
    delete schema.$id;
  }
  if (typeof schema.$ref === "string")
    schema.$ref = schema.$ref
      .replace(/(?<!\/properties)\/items\/(?=\d)/g, "/prefixItems/")
      .replace(/^#\/(allOf|anyOf|oneOf)\//, "#/$$defs/$1");
  return schema;
}

/** Merges the properties of the root's branches into it, and moves its constraints to the description. */
function flattenRoot(root: JsonObject): JsonObject {
  const [removed, kept] = [true, false].map((isRemoved) =>
    Object.fromEntries(
      Object.entries(root).filter(([keyword]) => NESTED_ONLY_KEYWORDS.includes(keyword) === isRemoved),
    ),
  ) as [JsonObject, JsonObject];
  if (Object.keys(removed).length === 0) return { ...root, properties: root.properties ?? {} };
  const branchProperties = listBranches(root, root).flatMap(({ properties }) => Object.entries(asObject(properties)));
  const properties = Map.groupBy(branchProperties, ([name]) => name)
    .entries()
    .map(([name, entries]): [string, Json] => {
      const variants = [...new Map(entries.map(([, schema]) => [toCanonicalJson(schema), schema])).values()];
      return [name, variants.length > 1 ? { anyOf: variants } : (variants[0] ?? {})];
    });
  // `toDraft2020` has redirected each reference to a branch to `$defs`.
  const rootText = JSON.stringify(root);
  const definitions = COMBINATORS.flatMap((keyword) =>
    asArray(root[keyword]).map((branch, index): [string, Json] => [`${keyword}${index}`, branch]),
  ).filter(([name]) => rootText.includes(`"#/$defs/${name}`));
  const constraint = `The arguments must also match this JSON Schema: ${JSON.stringify(removed)}`;
  return {
    ...kept,
    description: root.description ? `${root.description}\n${constraint}` : constraint,
    properties: { ...Object.fromEntries(properties), ...asObject(root.properties) },
    ...(definitions.length > 0 && { $defs: { ...asObject(root.$defs), ...Object.fromEntries(definitions) } }),
  };
}

/** The schemas that apply to the same value as `node`, through combinators and references to definitions. */
function listBranches(node: JsonObject, root: JsonObject, visited: Set<JsonObject> = new Set()): JsonObject[] {
  if (visited.has(node)) return [];
  visited.add(node);
  const [, section = "", name = ""] = /^#\/(\$defs|definitions)\/([^/]+)$/.exec(String(node.$ref)) ?? [];
  const branches = [asObject(root[section])[name], ...COMBINATORS.flatMap((keyword) => asArray(node[keyword]))];
  return branches.flatMap((branch) => (isObject(branch) ? [branch, ...listBranches(branch, root, visited)] : []));
}
