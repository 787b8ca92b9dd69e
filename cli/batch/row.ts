import type { Json } from "../../protocol/content.js";
import { limits } from "../../protocol/limits.js";

export interface Row {
  line: number;
  input: Json;
}

export interface RowSource {
  /** The header's column names, in order. Object keys cannot keep the order: "2026" would sort first. */
  columns?: string[];
  /** Each call iterates from the first row. */
  rows(): Iterable<Row> | AsyncIterable<Row>;
}

/** An error at one line of the input file. `message` names the cause and the fix. */
export class LineError extends Error {
  constructor(
    readonly line: number,
    message: string,
  ) {
    super(message);
  }
}

export function assertRowCount(rowCount: number, line: number): void {
  if (rowCount > limits.batch.items)
    throw new LineError(line, `a batch may have at most ${limits.batch.items} rows. Split the file.`);
}
