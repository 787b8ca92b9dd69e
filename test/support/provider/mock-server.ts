import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createAzure } from "@ai-sdk/azure";
import { createGateway } from "@ai-sdk/gateway";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createMistral } from "@ai-sdk/mistral";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { createMistral as createMistralV3 } from "mistral-v3";
import type { ProviderName } from "./wire-formats.js";

/** test/providers/ adds Vertex, whose package is slow to import. */
export const modelFactories = {
  mistral: (settings, id = "mistral-small-latest") => createMistral(settings)(id),
  "mistral-v3": (settings, id = "mistral-small-latest") => createMistralV3(settings)(id),
  "openai-chat": (settings, id = "gpt-4o") => createOpenAI(settings).chat(id),
  "openai-responses": (settings, id = "gpt-5") => createOpenAI(settings).responses(id),
  anthropic: (settings, id = "claude-sonnet-4-20250514") => createAnthropic(settings)(id),
  google: (settings, id = "gemini-3-pro-preview") => createGoogleGenerativeAI(settings)(id),
  bedrock: (settings, id = "us.anthropic.claude-sonnet-4-5-20250929-v1:0") =>
    createAmazonBedrock({ ...settings, region: "us-east-1" })(id),
  gateway: (settings, id = "anthropic/claude-sonnet-4.5") => createGateway(settings)(id),
  compatible: (settings, id = "qwen3") => createOpenAICompatible({ ...settings, name: "self-hosted" })(id),
  "azure-chat": (settings, id = "my-deployment") => createAzure(settings).chat(id),
  "azure-responses": (settings, id = "my-deployment") => createAzure(settings).responses(id),
};

type Handler = (body: string, response: ServerResponse, request: IncomingMessage) => unknown;

/** Starts an HTTP server on 127.0.0.1 that serves each model under a separate path. */
export async function startMockServer() {
  const handlers: Handler[] = [];
  const server = createServer(async (request, response) => {
    await handlers[Number(request.url!.split("/")[1])]!(await text(request), response, request);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    origin,
    /** Creates a model from the provider's real package, whose requests go to `handler`. */
    createModel(provider: ProviderName, handler: Handler, modelId?: string) {
      const baseURL = `${origin}/${handlers.push(handler) - 1}`;
      return modelFactories[provider]({ baseURL, apiKey: "test" }, modelId);
    },
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}

export type MockServer = Awaited<ReturnType<typeof startMockServer>>;

export const toEventStream = (events: object[]) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
