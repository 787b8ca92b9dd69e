import { z } from "zod";
import { PRIORITIES } from "../../protocol/priority.js";
import { defineEndpoint, type Endpoint, toListResponse, toOkResponse } from "./endpoint.js";
import { ITEM_STATUSES } from "./enums.js";
import { budget, idempotentId, json, limit, nonEmptyString } from "./request-schemas.js";
import * as responses from "./response-schemas.js";

export const batchEndpoints: Endpoint[] = [
  defineEndpoint({
    method: "GET",
    path: "/batches",
    operationId: "listBatches",
    summary: "List batches: open ones first, then the newest",
    query: z.strictObject({ agent: nonEmptyString.optional(), schedule: nonEmptyString.optional(), limit }),
    response: responses.createListSchema(responses.jobSummary),
    handle: ({ client, query: { limit, ...filter } }) => toListResponse(limit, client.jobs(filter)),
  }),
  defineEndpoint({
    method: "POST",
    path: "/batches",
    operationId: "startBatch",
    summary: "Start a batch whose items run as the caller",
    body: z.strictObject({
      agent: nonEmptyString,
      items: z.array(z.strictObject({ key: nonEmptyString.optional(), input: json, context: json.optional() })),
      id: idempotentId,
      concurrency: z.int().optional(),
      priority: z.enum(PRIORITIES).optional(),
      batchApi: z
        .union([z.boolean(), z.strictObject({ deadline: z.union([z.number(), z.string()]).optional() })])
        .optional(),
      budget: budget.optional(),
    }),
    response: responses.started,
    async handle({ client, user, body: { agent, items, ...options } }) {
      const itemsWithUser = items.map((item) => ({ ...item, user }));
      return { id: (await client.batch(agent, itemsWithUser, options)).id };
    },
  }),
  defineEndpoint({
    method: "GET",
    path: "/batches/:id",
    operationId: "getBatch",
    summary: "Get a batch's status, progress and usage",
    response: responses.jobSummary,
    handle: ({ client, id }) => client.job(id).describe(),
  }),
  defineEndpoint({
    method: "GET",
    path: "/batches/:id/results",
    operationId: "listBatchResults",
    summary: "List the available item results, in order of completion",
    query: z.strictObject({ status: z.enum(ITEM_STATUSES).optional(), limit }),
    response: responses.createListSchema(responses.itemResult),
    handle: ({ client, id, query: { status, limit } }) =>
      toListResponse(limit, client.job(id).results({ follow: false }), (item) => !status || item.status === status),
  }),
  defineEndpoint({
    method: "POST",
    path: "/batches/:id/retry",
    operationId: "retryBatch",
    summary: "Retry the failed items, and start the skipped ones",
    body: z.strictObject({ budget: budget.optional() }),
    response: responses.ok,
    handle: ({ client, id, body }) => toOkResponse(client.job(id).retryFailed(body)),
  }),
  defineEndpoint({
    method: "POST",
    path: "/batches/:id/cancel",
    operationId: "cancelBatch",
    summary: "Cancel the items that have started, and skip the rest",
    response: responses.ok,
    handle: ({ client, id }) => toOkResponse(client.job(id).cancel()),
  }),
];
