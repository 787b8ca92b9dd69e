import { type Attachment, file, image } from "../../protocol/content.js";

/** Returns a note for invalid `data`. The tool has already run, so a throw would lose its result and put a write in doubt. */
export function toAttachmentOrNote(data: string | Uint8Array, mediaType: string): Attachment | string {
  try {
    return (mediaType.startsWith("image/") ? image : file)({ data, mediaType });
  } catch {
    return `[An attachment was left out: its data cannot be read as "${mediaType}".]`;
  }
}
