// A common interface for zod, any other Standard Schema, and plain JSON Schema (in `json-schema.ts`).
import { type JsonObject, truncateWithEllipsis } from "../protocol/content.js";
import { getErrorMessage, PerdureError } from "../protocol/errors.js";
import type { Awaitable } from "./context.js";

export type Parsed = { value: unknown } | { problem: string };

export interface Schema {
  json: JsonObject;
  parse(value: unknown): Promise<Parsed>;
}

export const ANY_OBJECT_SCHEMA: Schema = { json: { type: "object" }, parse: async (value) => ({ value }) };

export interface Issue {
  message: string;
  path?: readonly (PropertyKey | { key: PropertyKey })[];
}

interface StandardSchema {
  "~standard": {
    validate(value: unknown): Awaitable<{ value?: unknown; issues?: readonly Issue[] }>;
    jsonSchema?: { input(options: { target: string }): Record<string, unknown> };
  };
}

interface ZodSchema {
  safeParseAsync(value: unknown): Promise<{ data?: unknown; error?: { issues: readonly Issue[] } }>;
}

type Validator = Pick<StandardSchema["~standard"], "validate">;

export const isStandardSchema = (value: unknown): value is StandardSchema =>
  Object(value) === value && "~standard" in (value as object);

export function fromStandardSchema(schema: unknown, label: string): Schema {
  const standard = isStandardSchema(schema) ? schema["~standard"] : undefined;
  if (!standard?.jsonSchema) throw new PerdureError("invalid", `${label} must be a zod schema, from zod 4.2 or later.`);
  try {
    const { $schema: _, ...json } = standard.jsonSchema.input({ target: "draft-07" });
    const validator = isZodSchema(schema) ? createZodValidator(schema) : standard;
    return { json: json as JsonObject, parse: (value) => parseWithSchema(validator, value) };
  } catch (error) {
    const fix = "Use a type that JSON has, such as z.iso.datetime() for a date, and convert it with .transform().";
    throw new PerdureError(
      "invalid",
      `${label} cannot be expressed in JSON Schema (${getErrorMessage(error)}). ${fix}`,
    );
  }
}

const isZodSchema = (schema: unknown): schema is ZodSchema =>
  typeof (schema as Partial<ZodSchema>).safeParseAsync === "function";

/**
 * Zod's `~standard.validate` first tries a synchronous parse, and drops the promise of an async refinement or transform.
 * If that promise rejects, the unhandled rejection ends the worker's process.
 */
const createZodValidator = (schema: ZodSchema): Validator => ({
  async validate(value) {
    const { data, error } = await schema.safeParseAsync(value);
    return { value: data, issues: error?.issues };
  },
});

async function parseWithSchema(validator: Validator, value: unknown): Promise<Parsed> {
  const { issues, value: parsed } = await validator.validate(value);
  return issues ? { problem: formatIssues(issues) } : { value: parsed };
}

export function formatIssues(issues: readonly Issue[]): string {
  const messages = issues.slice(0, 10).map(({ path = [], message }) => {
    const fieldPath = path.map((segment) => String(typeof segment === "object" ? segment.key : segment)).join(".");
    return fieldPath ? `${fieldPath}: ${message}` : message;
  });
  return truncateWithEllipsis(messages.join("; "), 2000);
}
