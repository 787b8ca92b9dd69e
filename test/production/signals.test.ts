import { randomUUID } from "node:crypto";
import { describe, expect, it } from "vitest";
import { address } from "../support/engine.js";
import { spawnProcess } from "./support.js";

async function runWithListener(listenerKind: string) {
  const env = { TEMPORAL_ADDRESS: address, PERDURE_TASK_QUEUE: randomUUID() };
  const app = spawnProcess("signal-listeners.js", [listenerKind], env);
  await app.exited;
  return { exitStatus: app.child.signalCode ?? app.child.exitCode, output: app.stdout.trim().split("\n") };
}

describe.concurrent("SIGTERM drains an engine's writes", () => {
  it("and then ends a process that has no listener", async () => {
    expect(await runWithListener("none")).toEqual({ exitStatus: "SIGTERM", output: ["write finished"] });
  });

  it("and leaves the exit to an application that has its own listener", async () => {
    expect(await runWithListener("application")).toEqual({
      exitStatus: 0,
      output: ["write finished", "0 listeners remain"],
    });
  });

  it("and then ends a process whose only listener is signal-exit's", async () => {
    expect(await runWithListener("signal-exit")).toEqual({
      exitStatus: "SIGTERM",
      output: ["write finished", "exit hook ran"],
    });
  });
});
