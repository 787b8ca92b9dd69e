// The worker that the chaos script kills, freezes and cuts off.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { createWorker, type Storage } from "perdure";
import { toStorage } from "../../store/storage.js";
import { clerk } from "./clerk/agent.js";
import { payers } from "./payables/agents.js";
import { address, directory } from "./worker-environment.js";

const blobs = toStorage(join(directory, "blobs"));
async function failIfDown(): Promise<void> {
  if (existsSync(join(directory, "storage-down"))) throw new Error("The storage is down.");
}
const storage: Storage = {
  put: (key, bytes) => failIfDown().then(() => blobs.put(key, bytes)),
  get: (key) => failIfDown().then(() => blobs.get(key)),
};

process.on("disconnect", () => process.exit());
const worker = await createWorker({ agents: [clerk, ...payers], address, storage });
process.send?.("ready");
await worker.run();
process.exit();
