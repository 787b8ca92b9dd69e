// Parses CSV, TSV and other delimited text. Cells are kept as strings, without type conversion.
import { formatCount } from "../../protocol/format.js";
import { type CsvDialectFlags, detectCsvDialect, looksLikeProse } from "./detect-csv-dialect.js";
import { rejectNonDataRows } from "./non-data-rows.js";
import { type CsvRecord, isNonBlank, parseRecords } from "./records.js";
import { LineError, type Row, type RowSource } from "./row.js";

export interface DelimitedFlags extends CsvDialectFlags {
  allRows?: boolean;
}

export async function parseDelimitedRows(text: string, flags: DelimitedFlags, extension: string): Promise<RowSource> {
  const { delimiter, firstRecord } = await detectCsvDialect(text, flags, extension);
  if (!firstRecord) return { rows: () => [] };
  const hasHeader = flags.header !== false;
  const headings = firstRecord.cells.map((cell) => (hasHeader ? cell.trim() : ""));
  const columnNames = headings.map((heading, columnIndex) => heading || `column${columnIndex + 1}`);
  const duplicateName = columnNames.toSorted().find((name, index, sorted) => name === sorted[index + 1]);
  if (duplicateName) throw new LineError(firstRecord.line, `two columns are named "${duplicateName}". Rename one.`);

  // If the header is written as "id, name", treat the space as part of the delimiter.
  const delimiters = hasHeader && looksLikeProse(firstRecord) ? [`${delimiter} `, delimiter] : delimiter;
  const firstLine = firstRecord.line;
  async function* readDataRecords(): AsyncGenerator<CsvRecord> {
    for await (const record of parseRecords(text, delimiters, firstLine))
      if (!hasHeader || record.line > firstLine) yield record;
  }
  // Drop the unnamed, empty columns that spreadsheets pad rows with.
  const isColumnUsed = headings.map(isNonBlank);
  if (isColumnUsed.includes(false)) {
    for await (const { cells } of readDataRecords()) {
      for (const columnIndex of isColumnUsed.keys()) isColumnUsed[columnIndex] ||= isNonBlank(cells[columnIndex]);
    }
  }
  const columns = [...columnNames.entries()].filter(([columnIndex]) => isColumnUsed[columnIndex]);
  const columnCount = isColumnUsed.lastIndexOf(true) + 1;

  async function* readRows(): AsyncGenerator<Row> {
    for await (const { line, cells } of flags.allRows ? readDataRecords() : rejectNonDataRows(readDataRecords())) {
      if (cells.length < columnCount || cells.slice(columnCount).some(isNonBlank)) {
        const fix =
          cells.length < columnCount
            ? "Complete the row or remove it."
            : `Quote any cell that contains ${JSON.stringify(delimiter)}.`;
        throw new LineError(
          line,
          `the row has ${formatCount(cells.length, "cell")}, but line ${firstLine} has ${columnCount}. ${fix}`,
        );
      }
      if (
        hasHeader &&
        columnCount > 1 &&
        headings.every((heading, columnIndex) => heading === cells[columnIndex]?.trim())
      ) {
        throw new LineError(line, `this repeats the header on line ${firstLine}. Remove it.`);
      }
      yield { line, input: Object.fromEntries(columns.map(([columnIndex, name]) => [name, cells[columnIndex] ?? ""])) };
    }
  }
  return { columns: columns.map(([, name]) => name), rows: readRows };
}
