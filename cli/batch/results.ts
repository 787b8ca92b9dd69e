// Writes each input row with its result columns appended.
import { accessSync, constants, createWriteStream, statSync } from "node:fs";
import { dirname, extname } from "node:path";
import { pipeline } from "node:stream/promises";
import { stringify } from "csv-stringify/sync";
import { isObject } from "../../protocol/content.js";
import type { InDoubtCall } from "../../protocol/in-doubt-record.js";
import { createUsageError } from "../exit.js";
import { printEach } from "../output.js";
import { sanitizeTerminalText, toTerminalSafeJson } from "../sanitize.js";
import { getCells, type RowFile } from "./rows.js";
import type { Spool } from "./spool.js";

export interface OutputFlags {
  out?: string;
  json?: boolean;
  bom?: boolean;
}

const FORMATTERS = {
  ".csv": formatCsvLines,
  ".tsv": formatCsvLines,
  ".jsonl": formatJsonLines,
  ".ndjson": formatJsonLines,
  ".json": formatJsonArray,
};
type OutputExtension = keyof typeof FORMATTERS;

/** Validates `--out` before the job starts, so that a bad path is not discovered only at the end. */
export function validateOutputPath({ out }: OutputFlags, inputPath: string): void {
  if (out === undefined) return;
  if (!(extname(out).toLowerCase() in FORMATTERS)) {
    throw createUsageError(
      `--out ${out} has an unsupported extension. Use one of: ${Object.keys(FORMATTERS).join(", ")}.`,
    );
  }
  const [source, target] = [inputPath, out].map((path) => statSync(path, { throwIfNoEntry: false }));
  if (target?.isDirectory()) throw createUsageError(`--out ${out} is a directory. Pass a file path.`);
  if (target && target.ino === source?.ino && target.dev === source.dev) {
    throw createUsageError(`--out ${out} is the input file. Pass a different path.`);
  }
  try {
    accessSync(target ? out : dirname(out), constants.W_OK);
  } catch {
    throw createUsageError(`--out ${out} is not writable. Check that its directory exists, and check its permissions.`);
  }
}

export async function writeResults(file: RowFile, spool: Spool, flags: OutputFlags): Promise<void> {
  const { out } = flags;
  const format = out ? (extname(out).toLowerCase() as OutputExtension) : flags.json || file.isJson ? ".jsonl" : ".csv";
  const lines = FORMATTERS[format](file, spool, { ...flags, format });
  if (out) await pipeline(lines, createWriteStream(out));
  else await printEach(lines, (line) => (process.stdout.isTTY ? sanitizeTerminalText(line) : line));
}

/** Prefixes `name` with `result.` until it no longer collides with one of the input's `columns`. */
const getUniqueColumnName = (columns: string[], name: string): string =>
  columns.includes(name) ? getUniqueColumnName(columns, `result.${name}`) : name;

async function* formatJsonLines({ columns, rows }: RowFile, spool: Spool): AsyncGenerator<string> {
  const resultColumns = (["status", "output", "error", "runId", "inDoubtCalls", "notAppliedCalls"] as const).map(
    (name) => [getUniqueColumnName(columns, name), name] as const,
  );
  let index = 0;
  for await (const { input } of rows()) {
    const result = spool.get(index++);
    const cells = resultColumns.map(([column, name]) => [column, result?.[name]]);
    yield `${toTerminalSafeJson({ ...getCells(input), ...Object.fromEntries(cells) })}\n`;
  }
}

async function* formatJsonArray(file: RowFile, spool: Spool): AsyncGenerator<string> {
  let separator = "[";
  for await (const line of formatJsonLines(file, spool)) {
    yield `${separator}\n  ${line.trimEnd()}`;
    separator = ",";
  }
  yield file.rowCount === 0 ? "[]\n" : "\n]\n";
}

async function* formatCsvLines(
  { columns, rows }: RowFile,
  spool: Spool,
  { format, bom }: OutputFlags & { format: string },
): AsyncGenerator<string> {
  // Quote all of these delimiters: a spreadsheet may split on any of them, and expose a formula in mid-cell.
  const options = { delimiter: format === ".tsv" ? "\t" : ",", quoted_match: /[,;\t]/, cast: { boolean: String } };
  const formatRow = (cells: unknown[]): string => stringify([cells], options);
  const fields = [...spool.outputFields];
  const outputColumn = spool.hasNonObjectOutput || fields.length === 0 ? ["output"] : [];
  // Last, so that the other columns keep their indexes.
  const inDoubtColumn = spool.inDoubtCount + spool.notAppliedRowCount > 0 ? ["inDoubtCalls"] : [];
  const resultColumns = [
    "status",
    ...outputColumn,
    ...fields.map((field) => `output.${field}`),
    "error",
    "runId",
    ...inDoubtColumn,
  ];
  yield (bom ? "\uFEFF" : "") +
    formatRow([...columns, ...resultColumns.map((name) => getUniqueColumnName(columns, name))].map(escapeFormula));
  let index = 0;
  for await (const { input } of rows()) {
    const { status, output, error, runId, inDoubtCalls = [], notAppliedCalls = [] } = spool.get(index++) ?? {};
    const inputCells = pickValues(getCells(input), columns).map((cell) =>
      isNegativeNumber(cell) ? cell : escapeFormula(cell),
    );
    const [scalarOutput, objectOutput] = isObject(output) ? [undefined, output] : [output, {}];
    const errorText = error && `${error.code}: ${error.message}`;
    const resultCells = [
      status,
      ...outputColumn.map(() => scalarOutput),
      ...pickValues(objectOutput, fields),
      errorText,
      runId,
      ...inDoubtColumn.map(() => [...inDoubtCalls, ...notAppliedCalls].map(formatInDoubtCell).join("; ")),
    ];
    yield formatRow([...inputCells, ...resultCells.map(escapeFormula)]);
  }
}

const formatInDoubtCell = ({ tool, id, resolution }: InDoubtCall): string =>
  resolution ? `NOT APPLIED: ${tool} did not take effect (${id})` : `IN DOUBT: ${tool} may have taken effect (${id})`;

const pickValues = (object: Record<string, unknown>, names: string[]): unknown[] =>
  names.map((name) => (Object.hasOwn(object, name) ? object[name] : undefined));

/** Negative numbers from the input are not escaped, so that they stay numeric in a spreadsheet. */
const isNegativeNumber = (cell: unknown): boolean => typeof cell === "string" && /^-\d[\d.,]*$/.test(cell);

/** The apostrophe keeps a spreadsheet from reading a cell as a formula. */
const escapeFormula = (cell: unknown): unknown =>
  typeof cell === "string" && /^(\s*[-=+@－＝＋＠]|[\t\r])/.test(cell) ? `'${cell}` : cell;
