// Renders untrusted data from users, models and tools. None of it is interpreted as markup.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import {
  type Attachment,
  type Content,
  isAttachment,
  isObject,
  toContentBlocks,
  truncateText,
} from "../../../protocol/content.js";
import { formatCount } from "../../../protocol/format.js";
import { isJsonEqual, parseJson } from "../../../protocol/json.js";
import { escapeInvisibleCharacters, humanizeIdentifier } from "../lib/format.js";
import { Icon } from "./icon.js";

const DISPLAY_LIMITS = { characters: 2000, entries: 50, depth: 6 };

export function TruncatedText({ text }: { text: string }): VNode {
  const [isExpanded, setIsExpanded] = useState(false);
  const visibleText = isExpanded ? text : truncateText(text, DISPLAY_LIMITS.characters);
  return (
    <span class="text" dir="auto">
      {escapeInvisibleCharacters(visibleText)}
      {visibleText !== text && (
        <ShowMoreButton
          label={formatCount(text.length - visibleText.length, "more character")}
          setExpanded={setIsExpanded}
        />
      )}
    </span>
  );
}

const ShowMoreButton = ({ label, setExpanded }: { label: string; setExpanded: (isExpanded: true) => void }): VNode => (
  <button type="button" class="link" onClick={() => setExpanded(true)}>
    Show {label}
  </button>
);

/** Renders a JSON value. A field that differs in `before` also shows its previous value. */
export function JsonValue({ value, before, depth = 0 }: { value: unknown; before?: unknown; depth?: number }): VNode {
  const [isExpanded, setIsExpanded] = useState(false);
  if (isAttachment(value) && isRasterImage(value)) return <AttachmentView attachment={value} />;
  if (typeof value === "string" && value.trim()) return <TruncatedText text={value} />;
  const previousFields = isObject(before) ? before : undefined;
  const names = value && typeof value === "object" ? Object.keys({ ...value, ...previousFields }) : [];
  if (names.length === 0 || depth >= DISPLAY_LIMITS.depth)
    return <code class="literal">{escapeInvisibleCharacters(JSON.stringify(value))}</code>;
  const fields = value as Record<string, unknown>;
  return (
    <dl class={Array.isArray(value) ? "fields array" : "fields"}>
      {names.slice(0, isExpanded ? undefined : DISPLAY_LIMITS.entries).map((name) => (
        <div key={name}>
          <dt title={name}>
            {Array.isArray(value) ? Number(name) + 1 : escapeInvisibleCharacters(humanizeIdentifier(name))}
          </dt>
          <dd>
            {previousFields && !isJsonEqual(previousFields[name], fields[name]) && (
              <del>
                {name in previousFields ? <JsonValue value={previousFields[name]} depth={depth + 1} /> : "not set"}
              </del>
            )}
            {name in fields ? <JsonValue value={fields[name]} depth={depth + 1} /> : <em>not set</em>}
          </dd>
        </div>
      ))}
      {!isExpanded && names.length > DISPLAY_LIMITS.entries && (
        <ShowMoreButton label={`${names.length - DISPLAY_LIMITS.entries} more`} setExpanded={setIsExpanded} />
      )}
    </dl>
  );
}

/** Renders a message or a tool result. Text that holds a JSON object or array is rendered as fields. */
export const ContentBlocks = ({ content }: { content: Content }): VNode => (
  <div class="blocks">
    {toContentBlocks(content).map((block) => {
      if (typeof block !== "string") return <AttachmentView attachment={block} />;
      const parsed = /^[[{]/.test(block) ? parseJson(block) : undefined;
      // JSON.parse rounds large numbers, so use the parsed value only if it round-trips.
      return <JsonValue value={parsed && JSON.stringify(parsed) === block ? parsed : block} />;
    })}
  </div>
);

const isRasterImage = ({ mediaType }: Attachment): boolean => /^image\/(png|jpeg|gif|webp)$/.test(mediaType);

/** Only raster images are inlined. Other types are downloads, because a browser runs scripts in SVG and HTML. */
export function AttachmentView({ attachment }: { attachment: Attachment }): VNode {
  const { mediaType, filename } = attachment;
  const data = attachment.data.replaceAll("-", "+").replaceAll("_", "/");
  if (isRasterImage(attachment)) return <img src={`data:${mediaType};base64,${data}`} alt={filename ?? "Attachment"} />;
  return (
    <a class="button" href={`data:application/octet-stream;base64,${data}`} download={filename ?? "attachment"}>
      <Icon name="file" />
      {escapeInvisibleCharacters(filename ?? mediaType)}
    </a>
  );
}
