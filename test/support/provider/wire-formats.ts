// Each wire format parses a request into a common shape, and serializes a synthetic streamed response.
import { anthropic } from "./anthropic-format.js";
import { bedrock } from "./bedrock-format.js";
import { gateway } from "./gateway-format.js";
import { google, vertex } from "./google-format.js";
import { chat, mistral, responses } from "./openai-format.js";

export const wireFormats = {
  mistral,
  "mistral-v3": mistral,
  "openai-chat": chat,
  "openai-responses": responses,
  anthropic,
  google,
  bedrock,
  gateway,
  compatible: chat,
  "azure-chat": chat,
  "azure-responses": responses,
  vertex,
  "vertex-anthropic": anthropic,
};

export type ProviderName = keyof typeof wireFormats;

/** The providers of the quick suite. test/providers/ covers the others. */
export const providerNames: ProviderName[] = [
  "mistral",
  "mistral-v3",
  "openai-chat",
  "openai-responses",
  "anthropic",
  "google",
];
