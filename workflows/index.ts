// The workflow bundle's entry. These names are stored in histories.
export { perdureItemPage } from "./batch/item-page.js";
export { perdureJob } from "./batch/job.js";
export { perdureScheduled } from "./batch/scheduled.js";
export { perdureModelBatch } from "./batch-api/model-batch.js";
export { perdureKeyed } from "./keyed.js";
export { perdureNotify } from "./notify.js";
export { perdureRun } from "./run.js";
export { perdureRunKeyLock } from "./run-key-lock.js";
