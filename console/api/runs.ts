import { z } from "zod";
import { PRIORITIES } from "../../protocol/priority.js";
import { defineEndpoint, type Endpoint, toListResponse, toOkResponse } from "./endpoint.js";
import { RUN_STATUSES } from "./enums.js";
import { eventsEndpoint } from "./events.js";
import { budget, idempotentId, ignoredUser, json, limit, nonEmptyString } from "./request-schemas.js";
import * as responses from "./response-schemas.js";

const CONTROL_SUMMARIES = {
  pause: "Pause a run: no new step starts, and votes are still recorded",
  resume: "Resume a paused run",
  cancel: "Cancel a run, after any in-flight write finishes",
} as const;

export const runEndpoints: Endpoint[] = [
  defineEndpoint({
    method: "GET",
    path: "/runs",
    operationId: "listRuns",
    summary: "List runs: open ones first, then the newest",
    query: z.strictObject({
      agent: nonEmptyString.optional(),
      status: z.enum(RUN_STATUSES).optional(),
      since: nonEmptyString.optional().describe('A date, or a duration before now, such as "2 days".'),
      limit,
    }),
    response: responses.createListSchema(responses.runSummary),
    handle: ({ client, query: { limit, ...filter } }) => toListResponse(limit, client.runs(filter)),
  }),
  defineEndpoint({
    method: "POST",
    path: "/runs",
    operationId: "startRun",
    summary: "Start a run as the caller",
    body: z.strictObject({
      agent: nonEmptyString,
      input: json,
      id: idempotentId,
      key: nonEmptyString.optional().describe("If the agent has an open run with this key, returns that run."),
      context: json.optional(),
      budget: budget.optional(),
      stream: z.boolean().optional(),
      priority: z.enum(PRIORITIES).optional(),
      user: ignoredUser,
    }),
    response: responses.started,
    async handle({ client, user, body: { agent, input, ...options } }) {
      return { id: (await client.start(agent, input, { ...options, user })).id };
    },
  }),
  defineEndpoint({
    method: "GET",
    path: "/runs/:id",
    operationId: "getRun",
    summary: "Get a run's status, usage, pending approval requests and outcome",
    response: responses.runDescription,
    handle: ({ client, id }) => client.run(id).describe(),
  }),
  eventsEndpoint,
  defineEndpoint({
    method: "POST",
    path: "/runs/:id/steer",
    operationId: "steerRun",
    summary: "Send a message that the model reads at its next turn",
    body: z.strictObject({ text: nonEmptyString }),
    response: responses.ok,
    handle: ({ client, id, user, body }) => toOkResponse(client.run(id).steer(body.text, { user })),
  }),
  ...(["pause", "resume", "cancel"] as const).map((control) =>
    defineEndpoint({
      method: "POST",
      path: `/runs/:id/${control}`,
      operationId: `${control}Run`,
      summary: CONTROL_SUMMARIES[control],
      response: responses.ok,
      handle: ({ client, id }) => toOkResponse(client.run(id)[control]()),
    }),
  ),
  defineEndpoint({
    method: "POST",
    path: "/runs/:id/retry",
    operationId: "retryRun",
    summary: "Resume a failed run from its last step",
    body: z.strictObject({ budget: budget.optional() }),
    response: responses.ok,
    handle: ({ client, id, body }) => toOkResponse(client.run(id).retry(body)),
  }),
  defineEndpoint({
    method: "POST",
    path: "/runs/:id/compensate",
    operationId: "compensateRun",
    summary: "Start to undo an ended run's calls, or continue after a failure. Does not wait for the outcome",
    body: z.strictObject({ user: ignoredUser }),
    response: responses.compensation,
    handle: ({ client, id, user }) => client.run(id).compensate({ user, wait: false }),
  }),
];
