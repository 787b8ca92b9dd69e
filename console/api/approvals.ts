import { z } from "zod";
import type { Client } from "../../client/index.js";
import type { Approval } from "../../protocol/approval.js";
import { ApprovalError, PerdureError } from "../../protocol/errors.js";
import { defineEndpoint, type Endpoint, toListResponse } from "./endpoint.js";
import { requiresOperatorToApprove } from "./permissions.js";
import { ignoredUser, limit, nonEmptyString, note } from "./request-schemas.js";
import * as responses from "./response-schemas.js";

// Strict, so that a misspelled `args` key is rejected instead of approving the original arguments.
const voteBody = z.strictObject({ note, user: ignoredUser });

/** A vote on an unknown `id` is `not_pending`, whoever casts it. */
const getApprovalForVote = (client: Client, id: string): Promise<Approval> =>
  client.approvals.get(id).catch((error) => {
    const isNotFound = error instanceof PerdureError && error.code === "not_found";
    throw isNotFound ? new ApprovalError("not_pending", error.message) : error;
  });

export const approvalEndpoints: Endpoint[] = [
  defineEndpoint({
    method: "GET",
    path: "/approvals",
    operationId: "listApprovals",
    summary: "List pending approval requests",
    query: z.strictObject({
      agent: nonEmptyString.optional(),
      runId: nonEmptyString.optional(),
      role: nonEmptyString.optional(),
      limit,
    }),
    response: responses.createListSchema(responses.approval),
    handle: ({ client, query: { limit, ...filter } }) => toListResponse(limit, client.approvals.list(filter)),
  }),
  defineEndpoint({
    method: "GET",
    path: "/approvals/:id",
    operationId: "getApproval",
    summary: "Get an approval request in any status",
    response: responses.approvalRecord,
    handle: ({ client, id }) => client.approvals.get(id),
  }),
  defineEndpoint({
    method: "POST",
    path: "/approvals/:id/approve",
    operationId: "approve",
    summary: "Approve an approval request, edit its arguments, or answer a question",
    hasOwnAuthorization: true,
    body: voteBody.extend({
      args: z.record(z.string(), z.unknown()).optional().describe("The complete edited arguments."),
      answer: z.string().optional(),
    }),
    response: responses.voteResult,
    async handle({ client, id, user, body, operator, assertOperator }) {
      if (!operator && requiresOperatorToApprove(await getApprovalForVote(client, id)))
        assertOperator("Approving a possible repeat of an in-doubt call");
      return client.approvals.approve(id, { ...body, user });
    },
  }),
  defineEndpoint({
    method: "POST",
    path: "/approvals/:id/deny",
    operationId: "deny",
    summary: "Deny an approval request",
    hasOwnAuthorization: true,
    body: voteBody,
    response: responses.voteResult,
    handle: ({ client, id, user, body }) => client.approvals.deny(id, { ...body, user }),
  }),
];
