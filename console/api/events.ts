import type { SSEStreamingApi } from "hono/streaming";
import { streamSSE } from "hono/streaming";
import { z } from "zod";
import type { Run } from "../../client/index.js";
import { type Caller, defineEndpoint } from "./endpoint.js";
import { nonEmptyString } from "./request-schemas.js";
import * as responses from "./response-schemas.js";

/** Proxies close idle connections. */
const KEEP_ALIVE_INTERVAL_MS = 15_000;

export const eventsEndpoint = defineEndpoint({
  method: "GET",
  path: "/runs/:id/events",
  operationId: "watchRun",
  summary: "Stream a run's stored events, then its live events, until it ends",
  query: z.strictObject({
    after: nonEmptyString.optional().describe("An event's `cursor`. `Last-Event-ID` overrides it."),
    recent: z.stringbool().optional().describe("With `true`, skips the older part of a long run."),
  }),
  isEventStream: true,
  response: responses.eventEnvelope,
  async handle({ c, client, id, query, reauthenticate }) {
    const run = client.run(id);
    const after = c.req.header("last-event-id") || query.after;
    // Status 204 stops an EventSource from reconnecting.
    if (await isStreamFinished(run, after)) return c.body(null, 204);
    c.header("x-accel-buffering", "no");
    return streamSSE(c, (stream) => streamEvents(run, { after, recent: query.recent }, stream, reauthenticate));
  },
});

/** Whether no event can follow `after`. Throws for an invalid id or cursor, before the response headers are sent. */
async function isStreamFinished(run: Run, after?: string): Promise<boolean> {
  if (after === undefined) return !(await hasEvents(run));
  // Read the status before the events, because the run may end between the two reads.
  const { endedAt } = await run.describe();
  return !(await hasEvents(run, after)) && endedAt !== undefined;
}

async function hasEvents(run: Run, after?: string): Promise<boolean> {
  for await (const _ of run.events({ after, follow: false })) return true;
  return false;
}

async function streamEvents(
  run: Run,
  options: { after?: string; recent?: boolean },
  stream: SSEStreamingApi,
  reauthenticate: Caller["reauthenticate"],
): Promise<void> {
  const abortController = new AbortController();
  const abortStream = (): void => abortController.abort();
  stream.onAbort(abortStream);
  // Reauthenticate on each keep-alive, so that the stream of a signed-out user ends.
  const keepAliveTimer = setInterval(
    () => reauthenticate().then(() => stream.write(":\n\n"), abortStream),
    KEEP_ALIVE_INTERVAL_MS,
  );
  let pendingWrite = stream.write("retry: 1000\n\n");
  let buffer = "";
  const flushBuffer = (): Promise<unknown> => {
    if (buffer) pendingWrite = stream.write(buffer);
    buffer = "";
    return pendingWrite;
  };
  try {
    for await (const event of run.events({ ...options, signal: abortController.signal })) {
      await pendingWrite;
      // Coalesce the events of one history page into one write.
      if (!buffer) setImmediate(flushBuffer);
      buffer += `id: ${event.cursor}\ndata: ${JSON.stringify(event)}\n\n`;
    }
    await flushBuffer();
  } finally {
    clearInterval(keepAliveTimer);
  }
}
