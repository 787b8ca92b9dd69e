// Detects a delimited file's delimiter and header. If either is ambiguous, throws an error that names the flag to set.
import { type CsvRecord, isNonBlank, NO_DELIMITER, parseRecords } from "./records.js";
import { LineError } from "./row.js";

export interface CsvDialectFlags {
  delimiter?: string;
  headerLine?: number;
  /** `false` if the file has no header (`--no-header`). */
  header?: boolean;
}

export interface CsvDialect {
  delimiter: string;
  /** The header, or the first row if there is no header. `undefined` for an empty file. */
  firstRecord?: CsvRecord;
}

const DELIMITERS = [",", ";", "\t", "|"];
const SAMPLE_RECORD_COUNT = 200;
const MAX_TITLE_RECORDS = 10;
const HEADER_HINT = "Pass the header's line number with --header-line, or --no-header if there is none.";

/** The file's first records, parsed with one candidate delimiter. */
interface ParsedSample {
  delimiter: string;
  records: CsvRecord[];
  /** The most common cell count greater than 1, and the number of records that have it. */
  columnCount: number;
  matchingRecordCount: number;
}

export async function detectCsvDialect(text: string, flags: CsvDialectFlags, extension: string): Promise<CsvDialect> {
  const declaredDelimiter = /^"?sep=(.)"?[,;\t]*\n/i.exec(text)?.[1];
  const explicitDelimiter = flags.delimiter ?? declaredDelimiter;
  const fromLine = flags.headerLine ?? (declaredDelimiter ? 2 : 1);
  const hasExplicitStart = flags.headerLine !== undefined || flags.header === false;
  const parseWithDelimiter = (delimiter: string): Promise<ParsedSample> => parseSample(text, delimiter, fromLine);
  const sample = explicitDelimiter
    ? await parseWithDelimiter(explicitDelimiter)
    : (selectBestSample(await Promise.all(DELIMITERS.map(parseWithDelimiter)), hasExplicitStart, extension) ??
      (await parseWithDelimiter(NO_DELIMITER)));
  const { delimiter, records } = sample;
  if (records.length > 0) return { delimiter, firstRecord: hasExplicitStart ? records[0] : findHeader(sample) };
  // `parseSample` ignores parse errors, so parse again to distinguish malformed text from a blank file.
  await parseRecords(text, delimiter, fromLine).next();
  if (flags.headerLine) throw new LineError(flags.headerLine, `the file ends before this line. ${HEADER_HINT}`);
  return { delimiter };
}

async function parseSample(text: string, delimiter: string, fromLine: number): Promise<ParsedSample> {
  const records: CsvRecord[] = [];
  try {
    for await (const record of parseRecords(text, delimiter, fromLine))
      if (records.push(record) === SAMPLE_RECORD_COUNT) break;
  } catch (error) {
    // A wrong delimiter causes quote errors. With the right one, the error is reported when the rows are read.
    if (!(error instanceof LineError)) throw error;
  }
  const columnCounts = records.map(({ cells }) => cells.length).filter((columnCount) => columnCount > 1);
  const countOccurrences = (columnCount: number): number =>
    columnCounts.filter((other) => other === columnCount).length;
  const [columnCount = 1] = columnCounts.toSorted((a, b) => countOccurrences(b) - countOccurrences(a));
  return { delimiter, records, columnCount, matchingRecordCount: countOccurrences(columnCount) };
}

/** Returns the sample with the most records of equal length, or `undefined` if the file has a single column. */
function selectBestSample(
  samples: ParsedSample[],
  hasExplicitStart: boolean,
  extension: string,
): ParsedSample | undefined {
  const isTable = ({ records, columnCount, matchingRecordCount }: ParsedSample): boolean => {
    const headerIndex = records.findIndex(({ cells }) => cells.length === columnCount);
    if ((records[0]?.cells.length ?? 0) > 1) return true;
    const header = records[headerIndex];
    // In a single column of prose, some records contain the delimiter by chance.
    if (!header || hasExplicitStart || (looksLikeProse(header) && matchingRecordCount < records.length - 1))
      return false;
    return (
      columnCount > 1 && headerIndex <= MAX_TITLE_RECORDS && matchingRecordCount * 2 > records.length - headerIndex
    );
  };
  const tables = samples.filter(isTable).sort((a, b) => b.matchingRecordCount - a.matchingRecordCount);
  const [best, runnerUp] = tables.filter(
    ({ matchingRecordCount }) => matchingRecordCount === tables[0]?.matchingRecordCount,
  );
  if (!best || !runnerUp) return best;
  const tabSample = tables.find(
    ({ delimiter, matchingRecordCount }) => delimiter === "\t" && matchingRecordCount === best.matchingRecordCount,
  );
  if (tabSample && extension === ".tsv") return tabSample;
  const alternatives = [best, runnerUp].map(({ delimiter }) => JSON.stringify(delimiter)).join(" or by ");
  throw new LineError(best.records[0]?.line ?? 1, `the columns could be split by ${alternatives}. Pass --delimiter.`);
}

/** Returns the first record that names every column. Every record above it must be unambiguously a title. */
function findHeader({ records, columnCount }: ParsedSample): CsvRecord {
  const throwAmbiguousHeader = (record: CsvRecord | undefined, reason: string): never => {
    throw new LineError(record?.line ?? 1, `${reason}. ${HEADER_HINT}`);
  };
  const isFollowedByBlankLine = (index: number): boolean =>
    (records[index + 1]?.line ?? 0) > (records[index]?.line ?? 0) + 1;
  const table = records.filter(({ cells }) => columnCount === 1 || cells.slice(1).some(isNonBlank));
  const usedColumns = [...Array(columnCount).keys()].filter((column) =>
    table.some(({ cells }) => isNonBlank(cells[column])),
  );
  // Tools that export a row index leave the first column unnamed.
  const fillsUsedColumns = ({ cells }: CsvRecord): boolean =>
    usedColumns.every((column) => column === 0 || isNonBlank(cells[column]));
  let headerIndex = records.findIndex(fillsUsedColumns);
  // The title "Claims, March" also parses as a two-column header. A real header has the same spacing as the next row.
  const [first, second] = [records[headerIndex], records[headerIndex + 1]];
  if (
    first &&
    second &&
    looksLikeProse(first) &&
    fillsUsedColumns(second) &&
    !looksLikeProse(second) &&
    !hasData(second)
  ) {
    if (!isFollowedByBlankLine(headerIndex++)) throwAmbiguousHeader(first, "this could be a title, or the header");
  }

  const header = records[headerIndex];
  const titles = records.slice(0, Math.max(0, headerIndex));
  // A label and a value count as a title if a blank line separates them from the header.
  const isTitle = (record: CsvRecord): boolean =>
    record.cells.filter(isNonBlank).length === 1 ||
    looksLikeProse(record) ||
    (isFollowedByBlankLine(headerIndex - 1) && !record.cells.slice(2).some(isNonBlank));
  const ambiguousRecord = header ? titles.find((title) => !isTitle(title)) : records[0];
  if (!header || ambiguousRecord)
    return throwAmbiguousHeader(ambiguousRecord, "this could be a title, or a header that does not name every column");
  const dataCell = header.cells.find(looksLikeData);
  if (dataCell) throwAmbiguousHeader(header, `"${dataCell}" looks like data, not a column's name`);
  // With one column, only its text distinguishes a comment from a header.
  if (columnCount === 1 && /^(# |\/\/|```)|: \S/.test(header.cells[0] ?? ""))
    throwAmbiguousHeader(header, "this could be a title, or the header");
  const [next, afterNext] = records.slice(headerIndex + 1);
  if (
    next &&
    afterNext &&
    isFollowedByBlankLine(headerIndex) &&
    !isFollowedByBlankLine(headerIndex + 1) &&
    !hasData(next) &&
    (columnCount === 1 || hasData(afterNext))
  ) {
    throwAmbiguousHeader(header, "this could be a title, or the header");
  }
  if (titles.length > 0 && looksLikeProse(header))
    throwAmbiguousHeader(records[0], "this could be a title, or the header of one column");
  return header;
}

/** Whether every cell after the first starts with a space, as when a sentence is split at its commas. */
export const looksLikeProse = ({ cells }: CsvRecord): boolean =>
  cells.slice(1).some(isNonBlank) && cells.slice(1).every((cell) => !cell || cell.startsWith(" "));

const hasData = ({ cells }: CsvRecord): boolean => cells.some(looksLikeData);

/** Matches a number (except a year), a date, an amount, a code such as A-1003, an email address or a URL. */
const looksLikeData = (cell: string): boolean =>
  /^(?!(19|20)\d\d$)[-+$€£]?\d[\d\s.,:/%$€£-]*$|^[A-Z]+-\d{2,}$|^\S+@\S+\.\S+$|^https?:\/\//.test(cell.trim());
