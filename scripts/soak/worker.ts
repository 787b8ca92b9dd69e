// The worker that the soak test kills. Each item appends one line to the ledger file, then completes.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { agent, createWorker, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

const [dataDir = "", taskQueue] = process.argv.slice(2);

const post = tool({
  name: "post",
  description: "Post the item to the ledger.",
  input: z.object({}),
  run: (_, ctx) => appendFileSync(join(dataDir, "ledger"), `${ctx.runId}\n`),
});

const model = scriptedModel([{ calls: [{ name: "post" }] }, { text: "Posted." }]);
// A scripted model retains every request, which would look like a leak.
setInterval(() => model.requests.splice(0), 1000).unref();

process.on("message", () => {
  globalThis.gc?.();
  process.send?.(process.memoryUsage.rss());
});
process.on("disconnect", () => process.exit());
const worker = await createWorker({ agents: [agent({ name: "clerk", model, tools: [post] })], dataDir, taskQueue });
await worker.run();
