export type Json = string | number | boolean | null | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

/** The person a run acts for, or who votes. */
export interface User {
  id: string;
  roles?: string[];
}

/** An image or a file. `data` is base64. */
export interface Attachment {
  type: "image" | "file";
  data: string;
  mediaType: string;
  filename?: string;
}

/** Model input: a string, or an array of strings and attachments. */
export type Content = string | (string | Attachment)[];

interface AttachmentOptions {
  /** The bytes, or their base64. */
  data: Uint8Array | string;
  mediaType: string;
  filename?: string;
}

/** An image for a run's input or a tool's result. */
export const image = (options: AttachmentOptions): Attachment => createAttachment("image", options);

/** A PDF or another file for a run's input or a tool's result. */
export const file = (options: AttachmentOptions): Attachment => createAttachment("file", options);

function createAttachment(type: Attachment["type"], { data, mediaType, filename }: AttachmentOptions): Attachment {
  if (!/^[\w.+-]+\/[\w.+-]+/.test(mediaType ?? ""))
    throw new TypeError(`${type}() needs a mediaType such as "image/png".`);
  const subject = filename ? JSON.stringify(filename) : "`data`";
  if (data?.length === 0)
    throw new TypeError(
      `${type}() cannot attach ${subject}: it is empty. Omit it: an attachment needs bytes or base64.`,
    );
  const bytes = typeof data === "string" ? decodeBase64(data) : Buffer.from(data ?? []);
  if (!bytes?.length) {
    throw new TypeError(`${type}() needs bytes or base64 as \`data\`, not text, a path or a URL. Read the file first.`);
  }
  const decoded = isTextMediaType(mediaType) ? decodeText(bytes, mediaType) : undefined;
  if (decoded && "problem" in decoded) {
    const fix =
      'Convert it to UTF-8, or declare its encoding, as in mediaType: "text/csv; charset=windows-1252", or charset=utf-16le for Excel\'s "Unicode Text".';
    throw new TypeError(`${type}() cannot read ${subject}: ${decoded.problem}. ${fix}`);
  }
  return { type, data: bytes.toString("base64"), mediaType, ...(filename && { filename }) };
}

/** Such a file is sent to the model as text. */
export const isTextMediaType = (mediaType: string): boolean =>
  /^text\/|^[^;]*[/+](json|x-ndjson|xml|yaml|csv)\s*(;|$)/i.test(mediaType);

const BYTE_ORDER_MARKS = { "utf-8": [0xef, 0xbb, 0xbf], "utf-16le": [0xff, 0xfe], "utf-16be": [0xfe, 0xff] };

/** Decodes strictly by the `charset` of `mediaType`, which defaults to UTF-8. */
export function decodeText(bytes: Uint8Array, mediaType: string): { text: string } | { problem: string } {
  const charset = /;\s*charset\s*=\s*"?([^";\s]+)/i.exec(mediaType)?.[1] ?? "UTF-8";
  try {
    const decoder = new TextDecoder(charset, { fatal: true });
    // Most charsets accept almost any bytes, so a wrong one shows only as a misdecoded byte-order mark or as NULs.
    for (const [encoding, mark] of Object.entries(BYTE_ORDER_MARKS))
      if (encoding !== decoder.encoding && mark.every((byte, index) => bytes[index] === byte))
        return { problem: `its byte-order mark is that of ${encoding}, but its charset is ${charset}` };
    const text = decoder.decode(bytes);
    return text.includes("\0") ? { problem: `it has a NUL character when decoded as ${charset}` } : { text };
  } catch (error) {
    return {
      problem: error instanceof RangeError ? `its charset "${charset}" is unknown` : `it is not valid ${charset}`,
    };
  }
}

/** Node's decoder skips invalid characters, so it would accept any string. */
const decodeBase64 = (text: string): Buffer | undefined =>
  /[^\w+/=\r\n-]/.test(text) ? undefined : Buffer.from(text, "base64");

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const attachmentKeys = ["type", "data", "mediaType", "filename"];

/** Strict, because an object that only resembles an attachment is ordinary JSON. */
export const isAttachment = (value: unknown): value is Attachment =>
  isObject(value) &&
  (value.type === "image" || value.type === "file") &&
  typeof value.data === "string" &&
  typeof value.mediaType === "string" &&
  Object.keys(value).every((key) => attachmentKeys.includes(key)) &&
  !/[^A-Za-z0-9+/=]/.test(value.data);

export const toContentBlocks = (content: Content): (string | Attachment)[] =>
  typeof content === "string" ? [content] : content;

export const isBlockList = (value: unknown): value is (string | Attachment)[] =>
  Array.isArray(value) && value.length > 0 && value.every((block) => typeof block === "string" || isAttachment(block));

/** Strings and blocks are unchanged; any other value is serialized as JSON. */
export function toContent(value: Json | Content): Content {
  if (typeof value === "string" || isBlockList(value)) return value;
  return isAttachment(value) ? [value] : JSON.stringify(value);
}

/** The content as plain text, with a placeholder for each attachment. */
export const contentToText = (content: Content): string =>
  toContentBlocks(content)
    .map((block) => (typeof block === "string" ? block : `[${block.type}: ${block.filename ?? block.mediaType}]`))
    .join("\n");

export const appendNote = (content: Content, note: string): Content =>
  typeof content === "string" ? `${content}\n\n${note}` : [...content, note];

export const prependNote = (content: Content, note?: string): Content =>
  !note ? content : typeof content === "string" ? `${note}\n\n${content}` : [note, ...content];

/** Never ends in a lone surrogate, which providers reject. */
export const truncateText = (text: string, length: number): string =>
  text.slice(0, length).replace(/[\ud800-\udbff]$/, "");

export const truncateWithEllipsis = (text: string, length: number): string =>
  text.length > length ? `${truncateText(text, length)}…` : text;
