import { basename } from "node:path";
import { lookup } from "mime-types";
import { type Attachment, type Content, file, image } from "../protocol/content.js";
import { formatBytes } from "../protocol/format.js";
import { limits } from "../protocol/limits.js";
import { createUsageError } from "./exit.js";
import { decodeUtf8, getKnownSize, isUtf8Text, readBytes, readText } from "./files.js";

/** Builds a run's input from `argument` (read from stdin if it is `-`), followed by the files at `paths`. */
export async function readRunInput(argument: string | undefined, paths: string[] = []): Promise<Content | undefined> {
  const text = argument === "-" ? await readText("-") : argument;
  if (paths.length === 0) return text;
  const blocks: (string | Attachment)[] = text?.trim() ? [text] : [];
  const message = `The input, with ${paths.join(", ")}, exceeds the limit of ${formatBytes(limits.input.stored)}.`;
  let maxBytes = limits.input.stored - Buffer.byteLength(text ?? "");
  if (paths.reduce((sum, path) => sum + getKnownSize(path), 0) > maxBytes) throw createUsageError(message);
  for (const path of paths) {
    const data = await readBytes(path, { maxBytes, message });
    maxBytes -= data.length;
    blocks.push(toContentBlock(data, path));
  }
  return blocks;
}

/**
 * Text files are inlined, which every provider accepts. They are detected by content, because an extension can be
 * ambiguous: `.ts` is also a video type.
 */
function toContentBlock(data: Buffer, path: string): string | Attachment {
  const [filename, mediaType] = [basename(path), lookup(path) || ""];
  if (data.length === 0) throw createUsageError(`${path} is empty.`);
  if (mediaType === "application/pdf") return file({ data, mediaType, filename });
  if (isUtf8Text(data) || /^text\/|(json|xml|yaml)$/.test(mediaType))
    return `File ${filename}:\n${decodeUtf8(data, path)}`;
  if (!mediaType)
    throw createUsageError(
      `${path} is not UTF-8 text, and its extension has no known media type. Use one such as .png or .pdf.`,
    );
  return (mediaType.startsWith("image/") ? image : file)({ data, mediaType, filename });
}
