import { z } from "zod";
import { defineEndpoint, type Endpoint, toListResponse, toOkResponse } from "./endpoint.js";
import { budget, duration, json, limit, nonEmptyString } from "./request-schemas.js";
import * as responses from "./response-schemas.js";

const scheduleFields = z.strictObject({
  agent: nonEmptyString,
  input: json,
  context: json.optional(),
  budget: budget.optional(),
  overlap: responses.schedule.shape.overlap.optional(),
});

const CONTROL_SUMMARIES = {
  pause: "Pause a schedule; starts missed during the pause are not backfilled",
  resume: "Resume a paused schedule",
  trigger: "Trigger a schedule now",
} as const;

export const scheduleEndpoints: Endpoint[] = [
  defineEndpoint({
    method: "GET",
    path: "/schedules",
    operationId: "listSchedules",
    summary: "List schedules, by id",
    query: z.strictObject({ limit }),
    response: responses.createListSchema(responses.schedule),
    handle: ({ client, query }) => toListResponse(query.limit, client.schedules.list()),
  }),
  defineEndpoint({
    method: "GET",
    path: "/schedules/:id",
    operationId: "getSchedule",
    summary: "Get a schedule",
    response: responses.schedule,
    handle: ({ client, id }) => client.schedules.get(id),
  }),
  defineEndpoint({
    method: "PUT",
    path: "/schedules/:id",
    operationId: "setSchedule",
    summary: "Create or update a schedule that runs an agent as the caller",
    body: z.union(
      [
        scheduleFields.extend({ cron: nonEmptyString, timezone: nonEmptyString.optional() }),
        scheduleFields.extend({ every: duration }),
      ],
      "Expected `agent`, `input`, and one of `cron` and `every`",
    ),
    response: responses.schedule,
    handle: ({ client, id, user, body }) => client.schedules.set(id, { ...body, user }),
  }),
  defineEndpoint({
    method: "DELETE",
    path: "/schedules/:id",
    operationId: "deleteSchedule",
    summary: "Delete a schedule; runs and batches that it started continue",
    response: responses.ok,
    handle: ({ client, id }) => toOkResponse(client.schedules.delete(id)),
  }),
  ...(["pause", "resume", "trigger"] as const).map((control) =>
    defineEndpoint({
      method: "POST",
      path: `/schedules/:id/${control}`,
      operationId: `${control}Schedule`,
      summary: CONTROL_SUMMARIES[control],
      response: responses.ok,
      handle: ({ client, id }) => toOkResponse(client.schedules[control](id)),
    }),
  ),
];
