// Tool keys and limits. A key is never part of a path, because URLs normalize a segment such as "..".
import { z } from "zod";
import { formatLimitName } from "../../protocol/cumulative-limit.js";
import { KEY_STATUSES } from "../../protocol/format-rules.js";
import { HttpError } from "../errors.js";
import { defineEndpoint, type Endpoint, toListResponse, toOkResponse } from "./endpoint.js";
import { ignoredUser, limit, nonEmptyString, note } from "./request-schemas.js";
import * as responses from "./response-schemas.js";

const keyRef = z.strictObject({ tool: nonEmptyString, key: nonEmptyString });

export const ruleEndpoints: Endpoint[] = [
  defineEndpoint({
    method: "GET",
    path: "/keys",
    operationId: "listKeys",
    summary: "List tool keys",
    query: z.strictObject({ tool: nonEmptyString.optional(), status: z.enum(KEY_STATUSES).optional(), limit }),
    response: responses.createListSchema(responses.toolKey),
    handle: ({ client, query: { limit, ...filter } }) => toListResponse(limit, client.listKeys(filter)),
  }),
  defineEndpoint({
    method: "GET",
    path: "/keys/lookup",
    operationId: "getKey",
    summary: "Get a tool key. One that no call has claimed is `free`",
    query: keyRef,
    response: responses.toolKey,
    handle: ({ client, query: { tool, key } }) => client.getKey(tool, key),
  }),
  defineEndpoint({
    method: "POST",
    path: "/keys/release",
    operationId: "releaseKey",
    summary: "Permit a second write with a used key",
    body: keyRef.extend({
      note,
      runId: nonEmptyString.optional().describe("Rejects the request if another run has used the key since."),
      user: ignoredUser,
    }),
    response: responses.ok,
    async handle({ client, user, body: { tool, key, note, runId } }) {
      const holder = runId === undefined ? undefined : (await client.getKey(tool, key)).holder;
      if (holder && holder.runId !== runId)
        throw new HttpError("conflict", `The key now belongs to run "${holder.runId}", not "${runId}".`);
      return toOkResponse(client.releaseKey(tool, key, { user, note }));
    },
  }),
  defineEndpoint({
    method: "GET",
    path: "/limits",
    operationId: "listLimits",
    summary: "List the limits that are in use, once for each key",
    query: z.strictObject({ name: nonEmptyString.optional(), limit }),
    response: responses.createListSchema(responses.limitStatus),
    handle: ({ client, query: { limit, ...filter } }) => toListResponse(limit, client.listLimits(filter)),
  }),
  defineEndpoint({
    method: "GET",
    path: "/limits/lookup",
    operationId: "getLimit",
    summary: "Get how much of a limit is used",
    query: z.strictObject({ name: nonEmptyString, key: nonEmptyString.optional() }),
    response: responses.limitStatus,
    async handle({ client, query }) {
      const status = await client.getLimit(query.name, query.key);
      if (!status) throw new HttpError("not_found", `The limit ${formatLimitName(query)} is not in use.`);
      return status;
    },
  }),
];
