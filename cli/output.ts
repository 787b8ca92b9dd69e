// Results go to stdout; notices and errors go to stderr. `printLine` and `printStderr` do not sanitize their argument,
// so pass untrusted text through sanitize.ts first.
import { Console } from "node:console";
import { once } from "node:events";
import { Writable } from "node:stream";
import { styleText } from "node:util";
import { toTerminalSafeJson } from "./sanitize.js";

export type Style = Parameters<typeof styleText>[0];

/** Applies `style` to `text`, unless stdout is not a terminal or NO_COLOR is set. */
export const colorize = (style: Style, text: string): string =>
  process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;

const stdoutClosedController = new AbortController();

/** Aborts when stdout's reader closes it, as `| head` does. Later writes are dropped. */
export const stdoutClosedSignal: AbortSignal = stdoutClosedController.signal;

for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE" && error.code !== "EIO") throw error;
    if (stream === process.stdout) stdoutClosedController.abort();
  });
}

/** The sequence that moves the cursor from the end of the last write to the start of an empty line. */
let lineResetSequence = "";

export function writeStdout(text: string): void {
  if (stdoutClosedSignal.aborted || !text) return;
  process.stdout.write(text);
  lineResetSequence = text.endsWith("\n") ? "" : text.endsWith("\x1b[K") ? "\r\x1b[K" : "\n";
}

/** Redirects the app's `console` output to stderr, so that stdout contains only the command's results. */
export function redirectConsoleToStderr(): void {
  const stderrStream = new Writable({
    write(chunk, _encoding, done) {
      if (process.stdout.isTTY && process.stderr.isTTY) writeStdout(lineResetSequence);
      process.stderr.write(chunk);
      done();
    },
  });
  Object.assign(console, new Console(stderrStream));
}

export const printLine = (line = ""): void => writeStdout(`${line}\n`);

export function printStderr(line: string): void {
  process.stderr.write(`${line}\n`);
}

export const printJson = (value: unknown): void => printLine(toTerminalSafeJson(value, 2));

/** Streams `items` to stdout with backpressure, stopping if stdout closes. Returns the number of items printed. */
export async function printEach<T>(
  items: AsyncIterable<T> | Iterable<T>,
  format: (item: T, index: number) => string,
): Promise<number> {
  let printedCount = 0;
  for await (const item of items) {
    writeStdout(format(item, printedCount++));
    if (process.stdout.writableNeedDrain)
      await once(process.stdout, "drain", { signal: stdoutClosedSignal }).catch(() => {});
    if (stdoutClosedSignal.aborted) break;
  }
  return printedCount;
}

export const printJsonLines = (items: AsyncIterable<unknown> | Iterable<unknown>): Promise<number> =>
  printEach(items, (item) => `${toTerminalSafeJson(item)}\n`);

/** Prints one JSON array, with one item per line. */
export async function printJsonArray(items: AsyncIterable<unknown> | Iterable<unknown>): Promise<void> {
  const printedCount = await printEach(
    items,
    (item, index) => `${index === 0 ? "[" : ","}\n  ${toTerminalSafeJson(item)}`,
  );
  printLine(printedCount === 0 ? "[]" : "\n]");
}

/** Resolves once stdout and stderr are flushed. */
export const flushOutput = (): Promise<unknown> =>
  Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
