// One unsupported file makes a provider reject the request, and so every later request of the run.
import { type Attachment, type Content, decodeText, isTextMediaType, toContentBlocks } from "../../protocol/content.js";
import type { Omissions } from "./omissions.js";

export type Block = string | Attachment;

/** The base64 of each format's first bytes. Providers reject an image whose media type does not match them. */
const IMAGE_SIGNATURES = {
  "image/png": "iVBORw0KGg",
  "image/jpeg": "/9j/",
  "image/gif": "R0lGOD",
  "image/webp": "UklGR",
};

/** Drops blank text, inlines text files, and replaces a file that the model cannot read with a note. */
export const toSupportedBlocks = (content: Content, supportedMedia: RegExp, omissions: Omissions): Block[] =>
  toContentBlocks(content)
    .map((block) => (typeof block === "string" ? block : toSupportedBlock(block, supportedMedia, omissions)))
    .filter((block) => typeof block !== "string" || block.trim());

function toSupportedBlock(attachment: Attachment, supportedMedia: RegExp, omissions: Omissions): Block {
  const { data, filename } = attachment;
  const mediaType = getMediaType(attachment);
  const label = `The file ${filename ? `${JSON.stringify(filename)} ` : ""}(${mediaType})`;
  if (omissions.has(attachment)) return `[${label} was left out: the model provider rejected it.]`;
  if (isTextMediaType(mediaType)) {
    const decoded = decodeText(Buffer.from(data, "base64"), attachment.mediaType);
    return "text" in decoded ? `${label}:\n${decoded.text}` : `[${label} was left out: ${decoded.problem}.]`;
  }
  if (!supportedMedia.test(mediaType)) return `[${label} was left out: you cannot read that type.]`;
  return { type: mediaType.startsWith("image/") ? "image" : "file", data, mediaType, filename };
}

function getMediaType({ data, mediaType }: Attachment): string {
  const declared = mediaType
    .toLowerCase()
    .replace(/\s*;.*/, "")
    .replace("image/jpg", "image/jpeg");
  if (!declared.startsWith("image/")) return declared;
  return Object.entries(IMAGE_SIGNATURES).find(([, signature]) => data.startsWith(signature))?.[0] ?? declared;
}
