// Parses a JSON array or JSON Lines.
import jsonc from "jsonc-parser";
import { assertRowCount, LineError, type Row, type RowSource } from "./row.js";

export function parseJsonRows(text: string, extension: string): RowSource {
  const firstLine = text.trimStart().split("\n", 1)[0] ?? "";
  // If the first line is a complete array and more values follow, the file is JSON Lines and that array is a row.
  const isArray = firstLine.startsWith("[") && !(/\]\s*$/.test(firstLine) && /^\s*[^\n]*\n\s*[^\s,\]]/.test(text));
  if (isArray) {
    const spans = findValueSpans(text, 1, 1);
    return { rows: () => parseSpans(text, spans) };
  }
  // A single object that contains an array is more likely a wrapper than a batch of one row.
  if (firstLine.trim() === "{" || (extension === ".json" && /^\s*\{[^\n]*:\s*\[[^\n]*\s*$/.test(text))) {
    const line = 1 + text.split("\n").findIndex((content) => content.trim());
    throw new LineError(line, "the file contains an object. Expected an array of rows, or one complete row per line.");
  }
  return { rows: () => parseJsonLines(text) };
}

function* parseJsonLines(text: string): Generator<Row> {
  let line = 0;
  for (const [, content = ""] of text.matchAll(/([^\n]*)\n?/g)) {
    line++;
    if (content.trim()) yield* parseSpans(content, findValueSpans(content, 0, line));
  }
}

interface ValueSpan {
  line: number;
  start: number;
  end: number;
}

/** Validates `text` as JSON, and returns the spans of the values at nesting level `depth`. */
function findValueSpans(text: string, depth: number, firstLine: number): ValueSpan[] {
  const spans: ValueSpan[] = [];
  const propertyNameStack: Set<string>[] = [];
  const recordSpan = (start: number, length: number, line: number): void => {
    if (propertyNameStack.length !== depth) return;
    assertRowCount(spans.push({ line: firstLine + line, start, end: start + length }), firstLine + line);
  };
  const enterContainer = (offset: number, length: number, line: number): void => {
    recordSpan(offset, length, line);
    if (propertyNameStack.push(new Set()) > 200)
      throw new LineError(firstLine + line, "the row is nested more than 200 levels deep.");
  };
  const leaveContainer = (offset: number): void => {
    propertyNameStack.pop();
    if (propertyNameStack.length === depth) Object.assign(spans.at(-1) ?? {}, { end: offset + 1 });
  };
  jsonc.visit(
    text,
    {
      onObjectBegin: enterContainer,
      onArrayBegin: enterContainer,
      onObjectEnd: leaveContainer,
      onArrayEnd: leaveContainer,
      onLiteralValue: (_value, offset, length, line) => recordSpan(offset, length, line),
      onObjectProperty(name, _offset, _length, line) {
        if (propertyNameStack.at(-1)?.has(name))
          throw new LineError(firstLine + line, `the property "${name}" is duplicated. Remove one.`);
        propertyNameStack.at(-1)?.add(name);
      },
      onError(code, offset, length, line, column) {
        const cause = jsonc.printParseErrorCode(code).replace(/\B[A-Z]/g, " $&");
        const token = text.slice(offset, offset + Math.min(length, 30));
        const isAfterComma = /^[\]}]$/.test(token) && text.slice(0, offset).trimEnd().endsWith(",");
        const description = isAfterComma ? "a comma before the closing bracket" : cause.toLowerCase();
        throw new LineError(
          firstLine + line,
          `this is not JSON: ${description} at column ${column + 1} (${token || "the end"}).`,
        );
      },
    },
    { disallowComments: true },
  );
  return spans;
}

function* parseSpans(text: string, spans: ValueSpan[]): Generator<Row> {
  for (const { line, start, end } of spans) {
    yield {
      line,
      input: JSON.parse(
        text.slice(start, end).replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, quoteImpreciseNumber),
      ),
    };
  }
}

/** Quotes a number token that JavaScript would round, such as a long id, so that it parses as a string. */
function quoteImpreciseNumber(token: string): string {
  const getSignificantDigits = (number: string): string => number.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  return token.startsWith('"') || getSignificantDigits(token) === getSignificantDigits(String(Number(token)))
    ? token
    : `"${token}"`;
}
