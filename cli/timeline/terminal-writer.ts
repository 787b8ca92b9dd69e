import stringWidth from "fast-string-width";
import { truncateText } from "../../protocol/content.js";
import { formatLocalTime } from "../format.js";
import { colorize, type Style, writeStdout } from "../output.js";
import { sanitizeTerminalText } from "../sanitize.js";

const SPINNER_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const TIME_COLUMN_WIDTH = "00:00:00 ".length;

export interface ParagraphPrefix {
  at: string;
  mark: string;
  style: Style;
  /** The sub-agent nesting depth; 0 for the root run. */
  depth: number;
}

/**
 * Writes append-only paragraphs. Each starts with a time and a mark, and its other lines are indented, so that
 * untrusted text cannot imitate a timeline entry.
 */
export class TerminalWriter {
  private currentDate?: string;
  /** The paragraph that is being written. */
  private paragraph?: { margin: string; depth: number; column: number };
  private spinnerTimer?: NodeJS.Timeout;

  /** Returns the number of columns available for text at `depth`; `Infinity` if stdout is not a terminal. */
  getTextWidth = (depth: number): number =>
    Math.max(30, (process.stdout.columns || Infinity) - TIME_COLUMN_WIDTH - 2 * depth - 3);

  /** Starts a paragraph whose continuation lines are prefixed with `continuationMark`. */
  beginParagraph({ at, mark, style, depth }: ParagraphPrefix, continuationMark = " "): void {
    this.endLine();
    const [date = "", time = ""] = formatLocalTime(at).split(" ");
    if (date !== this.currentDate) writeStdout(`${colorize("dim", date)}\n`);
    this.currentDate = date;
    const indent = colorize("dim", "┆ ".repeat(depth));
    writeStdout(`${colorize("dim", time.padEnd(TIME_COLUMN_WIDTH))}${indent}${colorize(style, mark)} `);
    this.paragraph = {
      margin: `${" ".repeat(TIME_COLUMN_WIDTH)}${indent}${colorize(style, continuationMark)} `,
      depth,
      column: 0,
    };
  }

  /** Sanitizes `text` and appends it to the current paragraph, with word wrapping. */
  appendText(text: string, style?: Style): void {
    const { paragraph } = this;
    if (!paragraph) return;
    const textWidth = this.getTextWidth(paragraph.depth);
    let output = "";
    for (const token of sanitizeTerminalText(text)
      .replaceAll("\t", "  ")
      .match(/\n| +|[^ \n]+/g) ?? []) {
      // Split a word wider than `textWidth`, because the terminal would wrap it into the margin.
      for (const word of stringWidth(token) > textWidth ? [...token] : [token]) {
        const width = stringWidth(word);
        const needsLineBreak = word === "\n" || paragraph.column + width > textWidth;
        if (needsLineBreak) [output, paragraph.column] = [`${output}\n${paragraph.margin}`, 0];
        if (needsLineBreak && !word.trim()) continue;
        output += style ? colorize(style, word) : word;
        paragraph.column += width;
      }
    }
    writeStdout(output);
  }

  /** Ends the paragraph or the spinner, and leaves the cursor on an empty line. */
  endLine(): void {
    if (this.paragraph) writeStdout("\n");
    if (this.spinnerTimer) writeStdout("\r\x1b[K");
    clearInterval(this.spinnerTimer);
    this.paragraph = this.spinnerTimer = undefined;
  }

  /** On a terminal, shows a spinner until the next write. `label` must already be sanitized. */
  showSpinner(label: string): void {
    if (!process.stdout.isTTY || process.env.TERM === "dumb") return;
    this.endLine();
    // Truncate to half the width, because a character may occupy two columns and a wrapped line cannot be erased.
    const text = stringWidth(label) > this.getTextWidth(0) ? truncateText(label, this.getTextWidth(0) / 2) : label;
    const drawFrame = (): void => {
      const frame = SPINNER_FRAMES[Math.floor(Date.now() / 100) % SPINNER_FRAMES.length];
      writeStdout(`\r${" ".repeat(TIME_COLUMN_WIDTH)}${colorize("dim", `${frame} ${text}`)}\x1b[K`);
    };
    this.spinnerTimer = setInterval(drawFrame, 100).unref();
    drawFrame();
  }
}
