// Builds form fields from a tool's JSON Schema, and applies their values to the arguments.
import { isObject, type Json, type JsonObject } from "../../../protocol/content.js";
import { parseJson } from "../../../protocol/json.js";
import { humanizeIdentifier } from "../lib/format.js";

export interface Schema {
  type?: string | string[];
  title?: string;
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
  enum?: Json[];
  anyOf?: Schema[];
  minimum?: number;
  maximum?: number;
}

export interface Field {
  path: string[];
  label: string;
  /** A type without a dedicated control, such as an array, is edited as JSON. */
  kind: "text" | "number" | "choice" | "json";
  schema: Schema;
  choices?: Json[];
  required: boolean;
  nullable: boolean;
  /** The control's initial text. */
  initial: string;
}

export function buildFields(fieldSchema: Schema, value: unknown, path: string[] = [], required = true): Field[] {
  const { schema, nullable } = unwrapNullable(fieldSchema);
  const properties = Object.entries(schema.properties ?? {});
  if (properties.length > 0 && isObject(value)) {
    return properties.flatMap(([name, child]) =>
      buildFields(child, value[name], [...path, name], schema.required?.includes(name) ?? false),
    );
  }
  const choices = schema.type === "boolean" ? [true, false] : schema.enum;
  const kind = choices ? "choice" : (FIELD_KIND_BY_TYPE[String(schema.type)] ?? "json");
  const label = schema.title ?? (path.map(humanizeIdentifier).join(" › ") || "Arguments");
  const text = kind === "text" ? String(value) : JSON.stringify(value, null, kind === "json" ? 2 : 0);
  return [{ path, label, kind, schema, choices, required, nullable, initial: (value ?? null) === null ? "" : text }];
}

const FIELD_KIND_BY_TYPE: Record<string, Field["kind"]> = { string: "text", number: "number", integer: "number" };

function unwrapNullable({ anyOf, ...schema }: Schema): { schema: Schema; nullable: boolean } {
  const options = anyOf ?? [schema.type].flat().map((type) => ({ type }));
  const others = options.filter((option) => option.type !== "null");
  return {
    schema: others.length === 1 ? { ...schema, ...others[0] } : schema,
    nullable: others.length < options.length,
  };
}

/** Returns a copy of `args` with `changes` applied. Other fields keep their exact values. */
export function applyChanges(args: Json, changes: Iterable<[Field, string]>): Json {
  let edited = args;
  for (const [field, text] of changes) edited = setAtPath(edited, field.path, parseFieldValue(field, text)) ?? null;
  return edited;
}

function setAtPath(parent: Json | undefined, [name, ...rest]: string[], value?: Json): Json | undefined {
  if (name === undefined) return value;
  const { [name]: child, ...others } = parent as JsonObject;
  const updatedChild = setAtPath(child, rest, value);
  return updatedChild === undefined ? others : { ...(parent as JsonObject), [name]: updatedChild };
}

function parseFieldValue({ kind, label, required, nullable }: Field, text: string): Json | undefined {
  if (text === "" && nullable) return null;
  if (text === "" && !required) return undefined;
  if (kind === "text") return text;
  const value = parseJson(text.trim());
  if (kind === "number" && (typeof value !== "number" || Math.abs(value) > Number.MAX_SAFE_INTEGER)) {
    throw new Error(`${label} must be a number such as 1250 or 12.5, with no commas or spaces.`);
  }
  if (value === undefined) throw new Error(`${label} is not valid JSON.`);
  return value as Json;
}
