// Finds the typed output in an answer's text. An ambiguous answer is sent back, because a wrong guess would go unnoticed.
import type { Parsed } from "../../agent/schema.js";
import { isObject } from "../../protocol/content.js";
import { type ExactJson, parseExactJson } from "./exact-json.js";

const TAG_NAME = "(?:think|thinking|thought|reasoning)";
const OPENING_TAG = new RegExp(`<${TAG_NAME}>|\\[THINK\\]`, "i");
const CLOSING_TAG = new RegExp(`</${TAG_NAME}>|\\[/THINK\\]`, "i");

/** From the first fence to the last, so that a fence inside a JSON string does not end it. */
const FENCE = /```(?:json)?(.*)```/is;

const AMBIGUOUS = { problem: "it has text that could be another answer" };

export function extractOutput(answerText: string, expectsString: boolean): Parsed {
  let text = answerText.trim();
  for (;;) {
    const fence = FENCE.exec(text);
    const fenced = fence ? parseExactJson(fence[1] ?? "") : undefined;
    const whole = fence?.[0] === text ? fenced : parseExactJson(text);
    if (whole && (!expectsString || typeof whole.value === "string") && !(expectsString && whole.problem))
      return toParsed(whole);
    const [opening, closing] = [OPENING_TAG.exec(text), CLOSING_TAG.exec(text)];
    // Some chat templates put the opening tag in the prompt. In a string answer, a lone closing tag may be its content.
    if (closing && (opening?.index === 0 || (!opening && !expectsString))) {
      text = text.slice(closing.index + closing[0].length).trim();
      continue;
    }
    if (opening || closing) return { problem: "its reasoning is not separated from its answer" };
    if (!text) return { problem: "it has reasoning but no answer" };
    // Models omit a string's quotes.
    if (expectsString) return { value: text };
    if (!fence || !fenced) return { problem: "it is not one JSON value" };
    return hasOtherCandidate(text.replace(FENCE, ""), fenced.value) ? AMBIGUOUS : toParsed(fenced);
  }
}

/** Any word of the prose around a fence could be a scalar. */
const hasOtherCandidate = (prose: string, value: unknown): boolean =>
  Array.isArray(value) ? prose.includes("[") : !isObject(value) || prose.includes("{");

const toParsed = ({ value, problem }: ExactJson): Parsed => (problem ? { problem } : { value });
