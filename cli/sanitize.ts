// Sanitizes untrusted text (from a user, a tool or a model) before it is written to a terminal.

/**
 * Removes colour sequences and bidirectional controls, and escapes every other control character except newline and
 * tab. Escaping instead of removing keeps text inside an escape sequence visible.
 */
export const sanitizeTerminalText = (text: string): string =>
  text
    // biome-ignore lint/suspicious/noControlCharactersInRegex: this function exists to match them
    .replace(/\u001b\[[\d;]*m|\p{Bidi_Control}/gu, "")
    .replace(/\r\n?/g, "\n")
    .replace(/(?![\n\t])\p{Cc}/gu, toUnicodeEscape);

export const sanitizeToSingleLine = (text: string): string => sanitizeTerminalText(text).replace(/\s+/g, " ").trim();

const toUnicodeEscape = (character: string): string =>
  character
    .split("")
    .map((codeUnit) => `\\u${codeUnit.charCodeAt(0).toString(16).padStart(4, "0")}`)
    .join("");

/**
 * Serializes `value` with invisible characters escaped, so that the JSON is lossless and an approver sees all of it.
 */
export const toTerminalSafeJson = (value: unknown, indent?: number): string =>
  JSON.stringify(value ?? null, null, indent).replace(/(?!\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, toUnicodeEscape);

/** Quotes `word` as a single shell argument. */
export function quoteShellWord(word: string): string {
  if (/^[\w./-][\w.,/:@+=~-]*$/.test(word)) return word;
  if (sanitizeTerminalText(word) === word) return `'${word.replaceAll("'", "'\\''")}'`;
  return `$'${word.replace(/['\\]/g, "\\$&").replace(/[\p{Cc}\p{Bidi_Control}]/gu, toUnicodeEscape)}'`;
}
