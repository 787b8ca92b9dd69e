import type { LanguageModelV3CallOptions, LanguageModelV3Message, LanguageModelV3StreamPart } from "@ai-sdk/provider";
import type { Awaitable } from "../agent/context.js";
import type { Model } from "../agent/model-list.js";
import { getErrorMessage } from "../protocol/errors.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";

/** A request that the model received: the AI SDK's call options, plus `turn` and `messages`. */
export interface ScriptedRequest extends LanguageModelV3CallOptions {
  /** Starts at 1. */
  turn: number;
  /** `prompt` as plain text. Each tool result is a separate message, with the tool's `name`. */
  readonly messages: { role: "system" | "user" | "assistant" | "tool"; text: string; name?: string }[];
}

interface ScriptedReply {
  text?: string;
  /** A string as `args` is sent unchanged, so it can be malformed JSON. */
  calls?: { name: string; args?: unknown; id?: string }[];
  /** Thrown instead of a reply. It is permanent unless it has a retryable `statusCode`. */
  error?: string | Error | { message: string; statusCode?: number };
  /** Each count defaults to the character count divided by 4. */
  usage?: { inputTokens?: number; outputTokens?: number };
}

const replyOptionNames = listOptionNames<ScriptedReply>({ text: true, calls: true, error: true, usage: true });

export type ScriptedStep = ScriptedReply | ((request: ScriptedRequest) => Awaitable<ScriptedReply>);

export interface ScriptedModel extends Model {
  readonly requests: ScriptedRequest[];
}

/**
 * Creates a model that replies with `steps[turn - 1]`. The turn comes from the request, so one model serves any number
 * of runs, in any process. If the last step is a function, it also handles every later turn.
 */
export function scriptedModel(steps: readonly ScriptedStep[]): ScriptedModel {
  for (const [index, step] of steps.entries())
    if (typeof step !== "function") assertKnownOptions(step, replyOptionNames, `Step ${index + 1} of the script`);
  const requests: ScriptedRequest[] = [];
  return {
    specificationVersion: "v3",
    provider: "scripted",
    modelId: "scripted",
    requests,
    async doStream(options: LanguageModelV3CallOptions) {
      const countReplies = (): number => options.prompt.filter((message) => message.role === "assistant").length;
      const request: ScriptedRequest = {
        ...options,
        turn: Number(options.providerOptions?.scripted?.turn ?? countReplies() + 1),
        get messages() {
          return options.prompt.flatMap(toPlainMessages);
        },
      };
      requests.push(request);
      const lastStep = steps.at(-1);
      const step = steps[request.turn - 1] ?? (typeof lastStep === "function" ? lastStep : undefined);
      if (!step) {
        const stepCount = `${steps.length} ${steps.length === 1 ? "step" : "steps"}`;
        throw new Error(`The script has ${stepCount}, and the model was asked for turn ${request.turn}. Add a step.`);
      }
      const reply = typeof step === "function" ? await step(request) : step;
      if (reply.error)
        throw Object.assign(new Error(getErrorMessage(reply.error)), typeof reply.error === "object" && reply.error);
      return { stream: streamReply(reply, request) };
    },
  };
}

function toPlainMessages({ role, content }: LanguageModelV3Message): ScriptedRequest["messages"] {
  if (role === "system") return [{ role, text: content }];
  if (role !== "tool") return [{ role, text: joinTextParts(content) }];
  return content
    .filter((part) => part.type === "tool-result")
    .map(({ toolName: name, output }) => {
      const value = "value" in output ? output.value : "";
      return { role, name, text: Array.isArray(value) ? joinTextParts(value as object[]) : String(value) };
    });
}

const joinTextParts = (parts: object[]): string =>
  parts.flatMap((part) => ("text" in part ? part.text : [])).join("\n");

async function* streamReply(
  { text = "", calls = [], usage }: ScriptedReply,
  request: ScriptedRequest,
): AsyncGenerator<LanguageModelV3StreamPart> {
  for (const delta of text.match(/\S+\s*|\s+/g) ?? []) yield { type: "text-delta", id: "text", delta };
  let characterCount = text.length;
  for (const [index, { name, args = {}, id = `scripted-${request.turn}-${index + 1}` }] of calls.entries()) {
    const input = typeof args === "string" ? args : JSON.stringify(args);
    characterCount += input.length;
    yield { type: "tool-call", toolCallId: id, toolName: name, input };
  }
  const inputTokens = usage?.inputTokens ?? Math.ceil(JSON.stringify(request.prompt).length / 4);
  const outputTokens = usage?.outputTokens ?? Math.ceil(characterCount / 4);
  yield {
    type: "finish",
    finishReason: { unified: calls.length > 0 ? "tool-calls" : "stop", raw: undefined },
    usage: {
      inputTokens: { total: inputTokens, noCache: inputTokens, cacheRead: 0, cacheWrite: 0 },
      outputTokens: { total: outputTokens, text: outputTokens, reasoning: 0 },
    },
  };
}
