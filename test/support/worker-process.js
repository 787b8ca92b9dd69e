// Entry point of each worker process; see worker-pool.ts.
import { createWorker } from "perdure";

const { app, connection, variant } = JSON.parse(process.argv[2]);
const pendingResolvers = new Map();
let lastRequestId = 0;

const hitBreakpoint = (step, data) =>
  new Promise((resolve) => {
    pendingResolvers.set(++lastRequestId, resolve);
    process.send({ requestId: lastRequestId, step, data });
  });

process.on("message", ({ requestId, value }) => pendingResolvers.get(requestId)(value));
// Exit when the test process does, so that no worker is orphaned.
process.on("disconnect", () => process.exit(1));

const { default: createWorkerOptions } = await import(app);
const worker = await createWorker({ ...connection, ...(await createWorkerOptions({ hitBreakpoint, variant })) });
const running = worker.run();
process.send("ready");
await running;
process.exit(0);
