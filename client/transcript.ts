import { type Content, type Json, prependNote, toContent, type User } from "../protocol/content.js";
import { type Entry, extractText, extractToolCalls, type ToolCall, type ToolStatus } from "../protocol/events.js";
import { readJournal } from "../store/journal.js";
import type { Store } from "../store/store.js";

export type TranscriptMessage =
  | { role: "user"; content: Content; user?: User }
  | { role: "assistant"; content: string; calls: ToolCall[] }
  | { role: "tool"; callId: string; name: string; status: ToolStatus; content: Content; ui?: Json };

export async function readTranscript(store: Store, id: string): Promise<TranscriptMessage[]> {
  const messages: TranscriptMessage[] = [];
  for await (const { entries } of readJournal(store, id))
    messages.push(...entries.flatMap(({ entry }) => toMessage(entry) ?? []));
  return messages;
}

function toMessage(entry: Entry): TranscriptMessage | undefined {
  switch (entry.type) {
    case "run.started":
      return entry.input === undefined
        ? undefined
        : { role: "user", content: toContent(entry.input), user: entry.user };
    case "message.received":
      return { role: "user", content: entry.content, user: entry.user };
    case "model.corrected":
      return { role: "user", content: entry.problem };
    case "_note":
      return { role: "user", content: entry.text };
    case "model.completed":
      return { role: "assistant", content: extractText(entry.parts), calls: extractToolCalls(entry.parts) };
    case "tool.completed": {
      const { callId, name, status, content, note, ui } = entry;
      return { role: "tool", callId, name, status, content: prependNote(content, note), ui };
    }
    default:
      return undefined;
  }
}
