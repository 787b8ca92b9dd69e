import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { spawnNode } from "../production/support.js";
import { address } from "../support/engine.js";

export const getFixturePath = (name: string) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));

/** Spawns Node with `args`, on the shared server and a new task queue. */
export const spawnOnSharedServer = (args: string[], env = {}) =>
  spawnNode(args, { TEMPORAL_ADDRESS: address, PERDURE_TASK_QUEUE: randomUUID(), PERDURE_DEBUG: "", ...env });

/** Runs a fixture to completion. Returns the JSON that it printed, and its standard error. */
export async function runFixture(name: string, { args = [] as string[], execArgv = [] as string[], env = {} } = {}) {
  const fixture = spawnOnSharedServer([...execArgv, getFixturePath(name), ...args], env);
  expect(await fixture.exited, fixture.stderr).toBe(0);
  return { ...JSON.parse(fixture.stdout), stderr: fixture.stderr };
}
