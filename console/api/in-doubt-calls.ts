import { z } from "zod";
import { defineEndpoint, type Endpoint, toListResponse } from "./endpoint.js";
import { CALL_OUTCOMES } from "./enums.js";
import { requiresOperatorToResolve } from "./permissions.js";
import { ignoredUser, json, limit, nonEmptyString, note } from "./request-schemas.js";
import * as responses from "./response-schemas.js";

export const inDoubtCallEndpoints: Endpoint[] = [
  defineEndpoint({
    method: "GET",
    path: "/in-doubt-calls",
    operationId: "listInDoubtCalls",
    summary: "List unresolved in-doubt calls, including those of runs that have ended",
    query: z.strictObject({ agent: nonEmptyString.optional(), runId: nonEmptyString.optional(), limit }),
    response: responses.createListSchema(responses.inDoubtCall),
    handle: ({ client, query: { limit, ...filter } }) => toListResponse(limit, client.inDoubtCalls.list(filter)),
  }),
  defineEndpoint({
    method: "GET",
    path: "/in-doubt-calls/:id",
    operationId: "getInDoubtCall",
    summary: "Get an in-doubt call, with its resolution once it has one",
    response: responses.inDoubtCall,
    handle: ({ client, id }) => client.inDoubtCalls.get(id),
  }),
  defineEndpoint({
    method: "POST",
    path: "/in-doubt-calls/:id/resolve",
    operationId: "resolveInDoubtCall",
    summary: "Record whether an in-doubt call took effect",
    hasOwnAuthorization: true,
    body: z.strictObject({
      outcome: z.enum(CALL_OUTCOMES),
      result: json.optional().describe("For an applied call: what the tool would have returned."),
      note,
      user: ignoredUser,
    }),
    response: responses.inDoubtCall,
    async handle({ client, id, user, body, assertOperator }) {
      if (requiresOperatorToResolve(await client.inDoubtCalls.get(id))) assertOperator("Resolving this call");
      return client.inDoubtCalls.resolve(id, { ...body, user });
    },
  }),
];
