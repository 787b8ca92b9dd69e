// Detects a spreadsheet's totals and units rows. An agent would process them as data, for example by paying the total.
import { type CsvRecord, isNonBlank } from "./records.js";
import { LineError } from "./row.js";

const TOTALS_LABEL = /^((grand |sub[- ]?|sous-)?total(s|e|es)?|sum|summe|gesamt|totaal|totaux)\b(?!-)/i;

/** Yields `records`, and throws at one that looks like totals, or like units directly below the header. */
export async function* rejectNonDataRows(records: AsyncIterable<CsvRecord>): AsyncGenerator<CsvRecord> {
  let firstRecord: CsvRecord | undefined;
  let recordCount = 0;
  for await (const record of records) {
    firstRecord ??= record;
    if (++recordCount === 2 && isUnitsRow(firstRecord, record)) throwNonDataRow(firstRecord, "units");
    if (recordCount > 1 && isTotalsRow(record)) throwNonDataRow(record, "totals");
    yield record;
  }
}

function throwNonDataRow({ line }: CsvRecord, kind: string): never {
  throw new LineError(line, `this looks like a row of ${kind}. Remove it, or pass --all-rows to include it.`);
}

const isAmount = (cell = ""): boolean => /\d/.test(cell) && !/\p{L}{4}/u.test(cell);

function isTotalsRow({ cells }: CsvRecord): boolean {
  const [label = "", ...sums] = cells.filter(isNonBlank);
  return TOTALS_LABEL.test(label.trim()) && sums.length > 0 && sums.every(isAmount);
}

/** Whether every non-blank cell is a short, digit-free label above an amount in `nextRecord`. */
const isUnitsRow = ({ cells }: CsvRecord, nextRecord: CsvRecord): boolean =>
  cells.length > 1 &&
  cells.every(
    (cell, column) =>
      !isNonBlank(cell) || (/^\D{1,12}$/.test(cell) && /^\P{L}*\d\P{L}*$/u.test(nextRecord.cells[column] ?? "")),
  );
