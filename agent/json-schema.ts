// Validates against the JSON Schemas of other packages' tools, which use every dialect and often declare the wrong one.
import type { Options, ValidateFunction } from "ajv";
import { isObject, type JsonObject } from "../protocol/content.js";
import { getErrorMessage, PerdureError } from "../protocol/errors.js";
import { formatIssues, type Schema } from "./schema.js";

export async function fromJsonSchema(schema: unknown, label: string): Promise<Schema> {
  const { $schema: dialect, ...json } = isObject(schema) ? schema : {};
  const validate = await compileSchema(mapSchemaObjects(json, upgradeKeywords), String(dialect)).catch(
    (error: unknown) => {
      const fix = "Correct the schema, or remove the tool.";
      throw new PerdureError("invalid", `${label} is not valid JSON Schema (${getErrorMessage(error)}). ${fix}`);
    },
  );
  return {
    json: { type: "object", ...json },
    async parse(value) {
      if (validate(value)) return { value };
      const issues = (validate.errors ?? []).map(({ instancePath, message, params }) => ({
        path: instancePath.split("/").slice(1),
        message: params.additionalProperty ? `${message}: ${params.additionalProperty}` : String(message),
      }));
      return { problem: formatIssues(issues) };
    },
  };
}

/** A copy of `schema` in which `transform` has replaced every object, including those that are not subschemas. */
export const mapSchemaObjects = (schema: unknown, transform: (node: JsonObject) => JsonObject): JsonObject =>
  JSON.parse(JSON.stringify(schema), (_, node: unknown) => (isObject(node) ? transform(node as JsonObject) : node));

/** Rewrites the keywords of draft-04 and earlier that Ajv rejects. */
function upgradeKeywords(node: JsonObject): JsonObject {
  for (const [flag, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ] as const) {
    if (node[flag] === true && node[bound] !== undefined) node[flag] = node[bound];
    else if (typeof node[flag] === "boolean") delete node[flag];
  }
  if (typeof node.required === "boolean" && "type" in node) delete node.required;
  return node;
}

/** Many patterns, such as `[\w\_]`, are valid only without the `u` flag. The tool's server checks one that is not ECMAScript. */
function compilePattern(pattern: string): RegExp {
  for (const flags of ["u", ""]) {
    try {
      return new RegExp(pattern, flags);
    } catch {}
  }
  return /(?:)/;
}

const ajvOptions: Options = {
  strict: false,
  allErrors: true,
  meta: false,
  validateSchema: false,
  logger: false,
  code: { regExp: Object.assign(compilePattern, { code: "compilePattern" }) },
};

async function compileSchema(schema: JsonObject, dialect: string): Promise<ValidateFunction> {
  // Imported lazily, for third-party tools only.
  const [{ Ajv2019 }, { Ajv2020 }, formats] = await Promise.all([
    import("ajv/dist/2019.js"),
    import("ajv/dist/2020.js"),
    import("ajv-formats"),
  ]);
  // One instance for each schema, because an instance caches schemas by `$id`, which tools can share.
  const compileWith = (Ajv: typeof Ajv2019 | typeof Ajv2020): ValidateFunction =>
    formats.default
      .default(new Ajv(ajvOptions))
      .removeKeyword("id")
      .compile({ ...schema, $async: false });
  // The 2019-09 validator also has the keywords of earlier drafts, such as an array as `items`.
  if (/draft-0\d|2019-09/.test(dialect)) return compileWith(Ajv2019);
  try {
    return compileWith(Ajv2020);
  } catch {
    return compileWith(Ajv2019);
  }
}
