import type { Model } from "perdure";
import { type ScriptedRequest, type ScriptedStep, scriptedModel } from "perdure/testing";

/** Returns Mistral if MISTRAL_API_KEY is set. Otherwise returns a scripted model, so that the examples run offline. */
export async function chooseModel(script: ScriptedStep[]): Promise<Model> {
  if (!process.env.MISTRAL_API_KEY) {
    console.error("MISTRAL_API_KEY is not set, so a scripted model stands in for Mistral.");
    return scriptedModel(script);
  }
  const { createMistral } = await import("@ai-sdk/mistral");
  return createMistral({ baseURL: process.env.MISTRAL_BASE_URL })("mistral-large-latest");
}

/** For scripted steps: returns the text of the user messages. */
export const getUserText = ({ prompt }: ScriptedRequest): string =>
  prompt
    .flatMap((message) => (message.role === "user" ? message.content : []))
    .map((part) => (part.type === "text" ? part.text : ""))
    .join("\n");

/** For scripted steps: parses the JSON object that the run was given as its input. */
export const parseJsonInput = <Input>(request: ScriptedRequest): Input =>
  JSON.parse(/\{.*\}/s.exec(getUserText(request))?.[0] ?? "{}");

/** For scripted steps: returns the latest result of the tool `toolName`. */
export function getLastToolResult({ prompt }: ScriptedRequest, toolName: string): string {
  const results = prompt.flatMap((message) => (message.role === "tool" ? message.content : []));
  const result = results.findLast((part) => part.type === "tool-result" && part.toolName === toolName);
  const value = result?.type === "tool-result" && "value" in result.output ? result.output.value : "";
  return typeof value === "string" ? value : JSON.stringify(value);
}
