// Reads a batch input file. It is read into memory once, so that later edits cannot affect a running job.
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { extname } from "node:path";
import { isObject, type Json } from "../../protocol/content.js";
import { getErrorMessage } from "../../protocol/errors.js";
import { formatBytes } from "../../protocol/format.js";
import { toInput } from "../../protocol/input.js";
import { toCanonicalJson } from "../../protocol/json.js";
import { limits } from "../../protocol/limits.js";
import { createUsageError } from "../exit.js";
import { formatInputName, isUtf8Text, readBytes } from "../files.js";
import { type DelimitedFlags, parseDelimitedRows } from "./delimited.js";
import { parseJsonRows } from "./json-rows.js";
import { assertRowCount, LineError, type Row } from "./row.js";

export interface ReadFlags extends DelimitedFlags {
  key?: string;
}

export interface RowFile {
  isJson: boolean;
  columns: string[];
  rowCount: number;
  /** A hash of the parsed rows, independent of the file format. */
  fingerprint: string;
  rows(): AsyncIterable<Row & { key?: string }>;
}

/** Returns a row's cells by column name. A row that is not an object has the single column `input`. */
export const getCells = (input: Json): Record<string, Json> =>
  (isObject(input) ? input : { input }) as Record<string, Json>;

/** Reads and validates every row, so that an error anywhere in the file is reported before any run starts. */
export async function readRows(path: string, flags: ReadFlags): Promise<RowFile> {
  const name = formatInputName(path);
  const maxBytes = limits.batch.file;
  const message = `${name} exceeds the limit of ${formatBytes(maxBytes)}. Split the file.`;
  const bytes = await readBytes(path, { maxBytes, message });
  try {
    const text = decodeText(bytes);
    const extension = extname(path).toLowerCase();
    const isJson = /json/.test(extension) || (!/sv$/.test(extension) && /^\s*(\{|\[\s*[{"\]])/.test(text));
    const source = isJson ? parseJsonRows(text, extension) : await parseDelimitedRows(text, flags, extension);
    async function* readKeyedRows(): AsyncGenerator<Row & { key?: string }> {
      for await (const row of source.rows()) yield { ...row, key: getRowKey(row, flags.key) };
    }
    return { isJson, rows: readKeyedRows, ...(await validateRows(readKeyedRows(), source.columns)) };
  } catch (error) {
    if (!(error instanceof LineError)) throw error;
    throw createUsageError(`${name}, line ${error.line}: ${error.message}`);
  }
}

function decodeText(bytes: Buffer): string {
  if (isUtf8Text(bytes)) return new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
  const lines = bytes.toString("latin1").split(/\r\n?|\n/);
  const line = 1 + lines.findIndex((text) => !isUtf8Text(Buffer.from(text, "latin1")));
  const cause = isUtf8(bytes)
    ? "this contains a NUL character, as UTF-16 does. Remove it, or save"
    : "this is not UTF-8 text. Save";
  throw new LineError(line, `${cause} the file as UTF-8; in a spreadsheet, choose "CSV UTF-8".`);
}

function getRowKey({ line, input }: Row, column?: string): string | undefined {
  if (column === undefined) return undefined;
  const cells = getCells(input);
  if (!Object.hasOwn(cells, column)) {
    throw new LineError(line, `there is no column "${column}". Set --key to one of: ${Object.keys(cells).join(", ")}.`);
  }
  const key = cells[column];
  if (typeof key === "number" || (typeof key === "string" && key.trim())) return String(key);
  throw new LineError(line, `the key "${column}" is ${JSON.stringify(key)}. Expected a non-empty string or a number.`);
}

async function validateRows(
  rows: AsyncIterable<Row & { key?: string }>,
  headerColumns?: string[],
): Promise<Omit<RowFile, "isJson" | "rows">> {
  const hash = createHash("sha256");
  const columns = new Set(headerColumns);
  const linesByKey = new Map<string, number>();
  let rowCount = 0;
  for await (const { line, key, input } of rows) {
    assertRowCount(++rowCount, line);
    try {
      toInput(input ?? undefined, true, "the row");
    } catch (error) {
      throw new LineError(line, getErrorMessage(error));
    }
    if (key !== undefined) {
      const firstLine = linesByKey.get(key);
      if (firstLine) throw new LineError(line, `the key "${key}" is also on line ${firstLine}. Keys must be unique.`);
      linesByKey.set(key, line);
    }
    for (const column of Object.keys(getCells(input))) columns.add(column);
    hash.update(`${toCanonicalJson(input)}\n`);
  }
  return { columns: [...columns], rowCount, fingerprint: hash.digest("hex") };
}
