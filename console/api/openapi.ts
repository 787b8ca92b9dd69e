import { z } from "zod";
import type { Endpoint } from "./endpoint.js";
import * as responses from "./response-schemas.js";

export function buildOpenApiDocument(endpoints: Endpoint[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const endpoint of endpoints) {
    const path = endpoint.path.replace(":id", "{id}");
    paths[path] = { ...paths[path], [endpoint.method.toLowerCase()]: buildOperation(endpoint) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Perdure console", version: "1" },
    // Relative to this document, wherever the console is mounted.
    servers: [{ url: "." }],
    paths,
    components: { responses: { Problem: { description: "The request failed.", ...buildContent(responses.error) } } },
  };
}

function buildOperation({ operationId, summary, path, query, body, response, isEventStream }: Endpoint): object {
  const { properties = {}, required = [] } = query ? toJsonSchema(query) : {};
  return {
    operationId,
    summary,
    parameters: [
      ...(path.includes(":id") ? [{ name: "id", in: "path", required: true, schema: { type: "string" } }] : []),
      ...(isEventStream ? [{ name: "Last-Event-ID", in: "header", schema: { type: "string" } }] : []),
      ...Object.entries(properties).map(([name, schema]) => ({
        name,
        in: "query",
        required: required.includes(name),
        schema,
      })),
    ],
    ...(body && { requestBody: { required: !body.safeParse({}).success, ...buildContent(body) } }),
    responses: {
      200: { description: "Success.", ...buildContent(response, isEventStream && "text/event-stream") },
      ...(isEventStream && { 204: { description: "The run has ended, and no event follows the cursor." } }),
      default: { $ref: "#/components/responses/Problem" },
    },
  };
}

const buildContent = (schema: z.ZodType, mediaType = "application/json"): object => ({
  content: { [mediaType]: { schema: toJsonSchema(schema) } },
});

function toJsonSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}
