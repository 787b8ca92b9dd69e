// A provider rejects a whole request for one part of it, and every later request would contain that part too.
// Error messages do not locate it reliably, so it is found by sending the request without each suspect.
import type { Model } from "../../agent/model-list.js";
import { type Attachment, isTextMediaType, toContentBlocks } from "../../protocol/content.js";
import { type ContextWindow, findUnansweredIndex, type Message, type TextKey } from "../../protocol/context-window.js";
import { hasProviderData } from "../../protocol/events.js";
import { getDigest } from "./digest.js";
import { classifyModelError } from "./failures.js";
import type { ModelResponse } from "./generate.js";
import { listFailedQuestions, listTextSuspects } from "./rejected-text.js";

/** An attachment, a text, the provider data of the turn with this number, or the request for native structured output. */
type Subject = Attachment | TextKey | number | "responseFormat";

/** Bounds the number of requests. Any further attachments are omitted only together. */
const MAX_SINGLE_ATTACHMENTS = 8;

const attachmentDigests = new WeakMap<Attachment, string>();

/** What one model has rejected, and is no longer sent to it. */
export class Omissions {
  private readonly keyPrefix: string;
  readonly keys: Set<string>;

  constructor(model: Model, storedKeys: string[] = []) {
    this.keyPrefix = `${getDigest(`${model.provider} ${model.modelId}`)}:`;
    this.keys = new Set(storedKeys.filter((key) => key.startsWith(this.keyPrefix)));
  }

  has(subject: Subject): boolean {
    return this.keys.size > 0 && this.keys.has(this.getKey(subject));
  }

  getKey(subject: Subject): string {
    if (typeof subject !== "object") return `${this.keyPrefix}${subject}`;
    return this.keyPrefix + attachmentDigests.getOrInsertComputed(subject, ({ data }) => getDigest(data));
  }
}

/** If the provider rejects the request, sends it again without each suspect. Throws the first error if none is at fault. */
export async function sendWithOmissions<Response extends ModelResponse>(
  model: Model,
  window: ContextWindow,
  hasResponseFormat: boolean,
  sendRequest: (omissions: Omissions) => Promise<Response>,
): Promise<Response & { omitted?: string[]; omissionWarning?: string }> {
  const known = new Omissions(model, window.omitted);
  // An overflow is a matter for compaction, unless a request has already failed with attachments that are still in it.
  const isAttachmentRetry = Boolean(window.wasRejected) && getQuestionAttachments(window).length > 0;
  const failedAttachments = listFailedAttachments(window);
  const isRejection = (error: unknown): boolean => {
    const errorInfo = classifyModelError(error);
    if (errorInfo.kind !== "overflow") return Boolean(errorInfo.isRejection || errorInfo.isRefusal);
    return isAttachmentRetry || failedAttachments.length > 0;
  };
  try {
    return await sendRequest(known);
  } catch (error) {
    if (!isRejection(error)) throw error;
    const { kind, message, isRefusal } = classifyModelError(error);
    const texts = kind === "overflow" ? [] : listTextSuspects(window);
    // A refusal is billed and can vary between requests, so a search would omit parts that are not at fault.
    let suspectSets = isRefusal ? [listFailedQuestions(window)] : listSuspects(window, hasResponseFormat, texts);
    if (kind === "overflow" && !isAttachmentRetry) suspectSets = [...toSingles(failedAttachments), failedAttachments];
    const attempted = new Set([""]);
    for (const suspects of suspectSets) {
      const subjects = suspects.filter((subject) => !known.has(subject));
      const omitted = [...new Set(subjects.map((subject) => known.getKey(subject)))];
      if (attempted.has(omitted.join())) continue;
      attempted.add(omitted.join());
      try {
        const response = await sendRequest(new Omissions(model, [...known.keys, ...omitted]));
        const omissionWarning = `The request was accepted only without ${describeSubjects(subjects)}: ${message}`;
        return { ...response, omitted, omissionWarning };
      } catch (nextError) {
        if (!isRejection(nextError)) throw nextError;
      }
    }
    throw error;
  }
}

/** The attachments of the message that is being answered. */
export const getQuestionAttachments = ({ messages }: ContextWindow): Attachment[] =>
  messages.slice(findUnansweredIndex(messages)).flatMap(getAttachments);

/** The attachments of a session's earlier messages that the provider rejected, unless the question repeats them. */
function listFailedAttachments(window: ContextWindow): Attachment[] {
  const { messages, rejectedCount = 0 } = window;
  const required = new Set(getQuestionAttachments(window).map(({ data }) => data));
  return messages
    .slice(messages.findLastIndex((message) => message.role === "assistant") + 1, rejectedCount)
    .flatMap(getAttachments)
    .filter(({ data }) => !required.has(data));
}

const toSingles = (attachments: Attachment[]): Attachment[][] =>
  attachments.slice(0, MAX_SINGLE_ATTACHMENTS).map((attachment) => [attachment]);

/** Sets of subjects, the likeliest and smallest first. */
function listSuspects(window: ContextWindow, hasResponseFormat: boolean, texts: TextKey[][]): Subject[][] {
  const { messages } = window;
  // An answer that ignores the user's own file is no answer, so that file is omitted only after a failure has reported it.
  const required = new Set(window.wasRejected ? [] : getQuestionAttachments(window).map(({ data }) => data));
  const listAttachments = (startIndex: number): Attachment[] =>
    messages
      .slice(startIndex)
      .flatMap(getAttachments)
      .filter(({ data }) => !required.has(data));
  const lastReplyIndex = messages.findLastIndex((message) => message.role === "assistant");
  const [recent, all] = [listAttachments(Math.max(0, lastReplyIndex)), listAttachments(0)];
  const format: Subject[] = hasResponseFormat ? ["responseFormat"] : [];
  const turns = messages.flatMap((message) =>
    message.role === "assistant" && hasProviderData(message.parts) ? message.turn : [],
  );
  const allButText = [...all, ...format, ...turns];
  return [
    ...toSingles(recent),
    recent,
    format,
    turns,
    all,
    allButText,
    ...texts,
    [...allButText, ...(texts.at(-1) ?? [])],
  ];
}

const getAttachments = (message: Message): Attachment[] =>
  (message.role === "user" ? [message] : Object.values(message.results))
    .flatMap(({ content }) => toContentBlocks(content))
    .filter((block): block is Attachment => typeof block !== "string" && !isTextMediaType(block.mediaType));

function describeSubjects(subjects: Subject[]): string {
  const descriptions = subjects.map((subject) => {
    if (typeof subject === "object") return `the attachment ${subject.filename ?? `of type ${subject.mediaType}`}`;
    if (typeof subject === "number") return "earlier reasoning and provider tool results";
    if (subject === "responseFormat") return "native structured output";
    const callId = subject.split("/")[2];
    return callId ? `the result of ${callId}` : "an earlier message";
  });
  return [...new Set(descriptions)].join(", ");
}
