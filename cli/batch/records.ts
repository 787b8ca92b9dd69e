import { Readable } from "node:stream";
import { parse } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { LineError } from "./row.js";

/** The delimiter for a single-column file. Input that contains NUL has already been rejected. */
export const NO_DELIMITER = "\0";

export interface CsvRecord {
  line: number;
  cells: string[];
}

export const isNonBlank = (cell: string | undefined): boolean => !!cell?.trim();

const UNCLOSED_QUOTE_MESSAGE =
  'a quote opens here and does not close at the end of a cell. Inside quotes, write a quote as "".';

/** Yields the non-blank records of `text`, each with the line number that it starts on. */
export async function* parseRecords(
  text: string,
  delimiter: string | string[],
  fromLine = 1,
): AsyncGenerator<CsvRecord> {
  const options = { delimiter, record_delimiter: "\n", relax_column_count: true };
  // `relax_quotes` keeps a quote inside an unquoted cell, as in `5" nail`.
  const parser = parse({ ...options, relax_quotes: true, raw: true, skip_records_with_error: true });
  let hasUnclosedQuote = false;
  parser.on("skip", () => {
    hasUnclosedQuote = true;
  });
  const records: AsyncIterable<{ record: string[]; raw: string }> = Readable.from(splitIntoChunks(text, fromLine)).pipe(
    parser,
  );
  let line = fromLine;
  for await (const { record: cells, raw } of records) {
    // With `relax_quotes`, an unmatched quote would merge lines up to the next quote, so reparse such a record
    // strictly.
    if (cells.some((cell) => cell.startsWith('"') && cell.includes("\n"))) {
      try {
        parseAll(raw, options);
      } catch {
        throw new LineError(line, UNCLOSED_QUOTE_MESSAGE);
      }
    }
    if (cells.some(isNonBlank)) yield { line, cells };
    line += cells.join("").split("\n").length;
  }
  if (hasUnclosedQuote) throw new LineError(line, UNCLOSED_QUOTE_MESSAGE);
}

function* splitIntoChunks(text: string, fromLine: number): Generator<string> {
  const findNextLineStart = (offset: number): number => text.indexOf("\n", offset) + 1 || text.length;
  let start = 0;
  for (let line = 1; line < fromLine && start < text.length; line++) start = findNextLineStart(start);
  while (start < text.length) {
    const end = findNextLineStart(start + 16_384);
    yield text.slice(start, end);
    start = end;
  }
}
