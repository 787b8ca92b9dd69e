import { defineEndpoint } from "./endpoint.js";
import * as responses from "./response-schemas.js";

export const statusEndpoint = defineEndpoint({
  method: "GET",
  path: "/status",
  operationId: "getStatus",
  summary: "Get the caller's identity and the number of workers that polled recently",
  response: responses.consoleStatus,
  handle: async ({ client, user, operator }) => ({ user, operator, workers: await client.workers() }),
});
