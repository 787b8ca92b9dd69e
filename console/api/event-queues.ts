// The events that tools wait for. A run's own event stream is in events.ts.
import { z } from "zod";
import { defineEndpoint, type Endpoint, toOkResponse } from "./endpoint.js";
import { assertExactNumbers } from "./exact-numbers.js";
import { duration, idempotentId, json, limit, nonEmptyString } from "./request-schemas.js";
import * as responses from "./response-schemas.js";

export const eventQueueEndpoints: Endpoint[] = [
  defineEndpoint({
    method: "GET",
    path: "/events",
    operationId: "listQueuedEvents",
    summary: "List the events of one key that no wait has consumed, oldest first",
    query: z.strictObject({ key: nonEmptyString, limit }),
    response: responses.createListSchema(responses.queuedEvent),
    async handle({ client, query: { key, limit } }) {
      const events = await client.listQueuedEvents(key);
      return { items: events.slice(0, limit), more: events.length > limit };
    },
  }),
  defineEndpoint({
    method: "POST",
    path: "/events",
    operationId: "sendEvent",
    summary: "Store an event, for one current or future wait with its key",
    body: z.strictObject({
      key: nonEmptyString,
      data: json.optional(),
      id: idempotentId,
      ttl: duration.optional().describe("How long the event is kept if no wait consumes it. 30 days by default."),
    }),
    response: responses.ok,
    handle({ client, body: { key, data, ...options } }) {
      assertExactNumbers(data, "the data");
      return toOkResponse(client.sendEvent(key, data, options));
    },
  }),
];
