import stringWidth from "fast-string-width";
import { colorize, printLine, type Style } from "./output.js";
import { sanitizeToSingleLine } from "./sanitize.js";

export type Cell = string | { text: string; style: Style };

/** Prints aligned columns. Each cell is sanitized to a single line. */
export function printTable(headings: string[], rows: Cell[][]): void {
  const headerRow = headings.map((text): Cell => ({ text: text.toUpperCase(), style: "dim" }));
  const cells = [headerRow, ...rows].map((row) =>
    row.map((cell) => {
      const text = sanitizeToSingleLine(typeof cell === "string" ? cell : cell.text);
      return { text: typeof cell === "string" ? text : colorize(cell.style, text), width: stringWidth(text) };
    }),
  );
  const widths = headings.map((_, column) =>
    cells.reduce((maxWidth, row) => Math.max(maxWidth, row[column]?.width ?? 0), 0),
  );
  for (const row of cells) {
    const padded = row.map(({ text, width }, column) => text + " ".repeat((widths[column] ?? 0) - width));
    printLine(padded.join("  ").trimEnd());
  }
}
