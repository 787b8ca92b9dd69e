import type { Client } from "perdure";
import { createAuditor } from "../batch-api/app.js";
import { startBatchServer } from "../support/provider/batch-server.js";
import { waitUntil } from "./wait-until.js";

const serverOptions = {
  isManual: true,
  reply: () => ({ text: "Done." }),
  getBatchResult: ({ messages }) => (messages[0].texts[0] === "Expire." ? ("expired" as const) : undefined),
  onSubmit: (attempt: number) => ([429, "disconnect"] as const)[attempt - 1],
};

let server: Awaited<ReturnType<typeof startBatchServer>>;

/** One job's batch is rate-limited, loses its response and lacks an answer. Another job is cancelled while it waits. */
export const batchApi = {
  async createAgents(): Promise<object[]> {
    server = await startBatchServer("openai-responses", serverOptions);
    return [createAuditor(server.entry)];
  },

  async execute({ client }: { client: Client }): Promise<void> {
    const answered = await client.batch("auditor", [{ input: "Answer." }, { input: "Expire." }], { batchApi: true });
    await waitUntil(async () => {
      for (const batch of server.batches) server.endBatch(batch);
      return (await answered.describe()).endedAt;
    });
    const endedCount = server.batches.length;
    const cancelled = await client.batch("auditor", [{ input: "Answer." }], { batchApi: true });
    const batch = await waitUntil(async () => server.batches[endedCount]);
    await cancelled.cancel();
    await cancelled.ended();
    await waitUntil(async () => batch.isCancelled);
    server[Symbol.dispose]();
  },
};
