import { RunKeyLocks } from "../store/run-key-locks.js";
import { getCurrentExecution } from "./execution.js";
import { withHeartbeat } from "./heartbeat.js";
import type { Services } from "./services.js";

export const isRunKeyLockLive = ({ store }: Services): Promise<boolean> =>
  withHeartbeat(() => new RunKeyLocks(store).isLive(getCurrentExecution()));
