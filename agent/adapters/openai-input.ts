// A tool from `@openai/agents` keeps its zod schema private. Its package exports a parser for runners, which this finds.
import { createRequire, findPackageJSON } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { isObject, type JsonObject } from "../../protocol/content.js";
import { fromJsonSchema, mapSchemaObjects } from "../json-schema.js";
import { ANY_OBJECT_SCHEMA, formatIssues, type Issue, type Schema } from "../schema.js";

interface PreparedInput {
  result: { success: true; value: unknown } | { success: false; error: unknown };
}

/** The part of `@openai/agents-core/utils/internal` that is used. */
interface RunnerApi {
  /** Returns `undefined` for a tool that another copy of the package made. */
  prepareFunctionToolInput(tool: object, json: string): PreparedInput | undefined;
  setFunctionToolPreparedInput(details: object, input: PreparedInput): void;
  hasDynamicFunctionToolApprovalPolicy(tool: object): boolean;
  getFunctionToolApprovalInput(value: unknown): unknown;
}

/** Parses a call's arguments once, so that hooks, `needsApproval` and `execute` all get the same value. */
export class OpenAiInput {
  readonly schema: Schema;
  /** By the value that `schema.parse` returned. */
  private readonly inputs = new WeakMap<object, { json: string; prepared: PreparedInput; parsed: unknown }>();

  static async create(tool: { name: string; parameters: unknown; strict?: boolean }): Promise<OpenAiInput> {
    const label = `The input of tool "${tool.name}"`;
    const { json } = await fromJsonSchema(tool.parameters, label);
    const api = await findRunnerApi(tool);
    // The parser of a tool that was declared with plain JSON Schema accepts any JSON.
    const isParserValidating = api?.prepareFunctionToolInput(tool, "0")?.result.success === false;
    const { parse } = isParserValidating
      ? ANY_OBJECT_SCHEMA
      : await fromJsonSchema(tool.strict ? mapSchemaObjects(json, restoreOptionalProperties) : json, label);
    return new OpenAiInput(tool, { json, parse }, api);
  }

  private constructor(
    private readonly tool: object,
    jsonSchema: Schema,
    private readonly api?: RunnerApi,
  ) {
    this.schema = {
      json: jsonSchema.json,
      parse: async (args) => {
        const validation = await jsonSchema.parse(args);
        const json = JSON.stringify(args);
        const prepared = "value" in validation ? api?.prepareFunctionToolInput(tool, json) : undefined;
        if (!prepared) return validation;
        if (!prepared.result.success) return { problem: describeParseError(prepared.result.error) };
        const parsed = prepared.result.value;
        const value = isObject(parsed) ? parsed : (args as object);
        this.inputs.set(value, { json, prepared, parsed });
        return { value };
      },
    };
  }

  /** Calls `policy` with the arguments that the package's runner would give it. */
  async needsApproval(args: object, policy: (args: unknown) => Promise<boolean> | undefined): Promise<boolean> {
    const { api, tool } = this;
    const input = this.inputs.get(args);
    if (api && input) {
      if (!api.hasDynamicFunctionToolApprovalPolicy(tool)) return Boolean(await policy(args));
      return !isObject(input.parsed) || Boolean(await policy(api.getFunctionToolApprovalInput(input.parsed)));
    }
    // `execute` may get other values than these, so a policy that reads any of them cannot waive the approval.
    const triggeredTraps = new Set<PropertyKey>();
    const handler = new Proxy({}, { get: (_, trap) => void triggeredTraps.add(trap) });
    return Boolean(await policy(new Proxy(args, handler))) || triggeredTraps.size > 0;
  }

  /** Attaches the parsed value to `details`, and returns the JSON to invoke the tool with. */
  attach(args: object, createDetails: (json: string) => object): [json: string, details: object] {
    const input = this.inputs.get(args);
    const json = input?.json ?? JSON.stringify(args);
    const details = createDetails(json);
    if (input) this.api?.setFunctionToolPreparedInput(details, input.prepared);
    return [json, details];
  }
}

/** The strict form lists every property as required, and makes an optional one nullable. */
function restoreOptionalProperties(node: JsonObject): JsonObject {
  const { required, properties } = node;
  if (!Array.isArray(required) || !isObject(properties)) return node;
  return { ...node, required: required.filter((name) => !isOptional(properties[String(name)])) };
}

const isOptional = (schema: unknown): boolean =>
  isObject(schema) &&
  ("default" in schema ||
    [schema.type].flat().includes("null") ||
    (Array.isArray(schema.anyOf) && schema.anyOf.some(isOptional)));

/** Any error but zod's may be a transform's exception, whose text must not reach the model. */
const describeParseError = (error: unknown): string =>
  isObject(error) && Array.isArray(error.issues)
    ? formatIssues(error.issues as Issue[])
    : "They do not fit the tool's schema.";

/** Looks for the copy of the package that made `tool`, as an ES module and as CommonJS. */
async function findRunnerApi(tool: object): Promise<RunnerApi | undefined> {
  for (const base of [import.meta.filename, process.argv[1], join(process.cwd(), "index.js")]) {
    for (const extension of [".mjs", ".js"]) {
      try {
        const require = createRequire(findPackageJSON("@openai/agents", base) as string);
        const path = require.resolve("@openai/agents-core/utils/internal").replace(/\.js$/, extension);
        const api: RunnerApi = await import(pathToFileURL(path).href);
        // Invalid JSON, so that none of the application's code runs.
        if (api.prepareFunctionToolInput(tool, "")) return api;
      } catch {
        // The package is not installed there, or is too old to export a parser.
      }
    }
  }
  return undefined;
}
