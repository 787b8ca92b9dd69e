// Text that a provider rejects, for example by its content policy. The model acts on what it reads, so text is omitted
// only after a failure has reported the rejection, and never from the message that is being answered.
import { type ContextWindow, getTextKey, type Message, type TextKey } from "../../protocol/context-window.js";
import type { Part } from "../../protocol/events.js";

/** Bounds the number of requests. */
const MAX_SINGLE_TEXTS = 24;

const MESSAGE_NOTE = "[This message was left out: the model provider rejected it.]";
const ARGUMENTS_NOTE = "[The arguments were left out: the model provider rejected them.]";
const getResultNote = (status: string): string =>
  `[The call ended with status "${status}". Its result was left out: the model provider rejected it. Do not repeat the call to see it.]`;

/** A session's messages that have failed since the last response. */
export function listFailedQuestions({ messages }: ContextWindow): TextKey[] {
  const lastReplyIndex = messages.findLastIndex((message) => message.role === "assistant");
  return messages
    .flatMap((message, index) => (index > lastReplyIndex && isQuestion(message) ? [getTextKey(index)] : []))
    .slice(0, -1);
}

const isQuestion = (message: Message): boolean => message.role === "user" && message.opens === true;

/** Sets of texts, the smallest first. Only texts that the provider has never accepted are omitted together. */
export function listTextSuspects(window: ContextWindow): TextKey[][] {
  const { messages, rejectedCount = 0 } = window;
  // Without an opening message, the question is the run's input or is in the summary.
  const questionIndex = Math.max(0, messages.findLastIndex(isQuestion));
  const texts = messages.slice(0, rejectedCount).flatMap((message, index) => {
    if (index === questionIndex) return [];
    const callIds = message.role === "assistant" ? Object.keys(message.results).sort() : [];
    return [undefined, ...callIds].map((callId) => ({ key: getTextKey(index, callId), index, callId }));
  });
  if (texts.length === 0) return [];
  const singles = texts.slice(-MAX_SINGLE_TEXTS).map(({ key }) => [key]);
  const lastReplyIndex = messages.findLastIndex((message) => message.role === "assistant");
  const recent = texts.filter(({ index }) => index >= lastReplyIndex);
  const results = recent.flatMap(({ key, callId }) => (callId ? [key] : []));
  const questions = listFailedQuestions(window);
  return [...singles.reverse(), questions, [...results, ...questions], recent.map(({ key }) => key)];
}

/** Replaces each omitted text with a note. Calls keep their names and statuses. */
export const omitTexts = (messages: Message[], omissions: { has(key: TextKey): boolean }): Message[] =>
  messages.map((message, index): Message => {
    const isOmitted = omissions.has(getTextKey(index));
    if (message.role === "user") return isOmitted ? { ...message, content: MESSAGE_NOTE } : message;
    const results = { ...message.results };
    for (const [callId, { status }] of Object.entries(results))
      if (omissions.has(getTextKey(index, callId))) results[callId] = { status, content: getResultNote(status) };
    return { ...message, parts: isOmitted ? message.parts.map(omitPartText) : message.parts, results };
  });

function omitPartText(part: Part): Part {
  if (part.type === "call") return { ...part, args: { note: ARGUMENTS_NOTE } };
  return part.type === "text" ? { type: "text", text: MESSAGE_NOTE } : part;
}
