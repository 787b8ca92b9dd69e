// Adds Vertex to the mock server. Explicit credentials keep Google's library from looking for any.
import { createVertex } from "@ai-sdk/google-vertex";
import { createGoogleVertexAnthropic } from "@ai-sdk/google-vertex/anthropic";
import { modelFactories } from "../support/provider/mock-server.js";

Object.assign(modelFactories, {
  vertex: (settings, id: string) => createVertex(settings)(id),
  "vertex-anthropic": ({ baseURL }, id: string) =>
    createGoogleVertexAnthropic({ baseURL, generateAuthToken: async () => "test" })(id),
});
