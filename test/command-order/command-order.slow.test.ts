// Concurrent calls issue commands in microtask order, so one extra `await` can reorder them and break an open run.
// Recorded histories hold few such races. This test compares thousands with the commands that 0.1.0 issued.
import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { createSimulator, hashTrace } from "./simulator.js";

const expectedDigests = readFileSync(new URL("digests-0.1.0.txt", import.meta.url), "utf8")
  .trim()
  .split("\n");

it("issues the commands of 0.1.0, in the same order, when replaying concurrent format 1 results", async () => {
  await using simulator = await createSimulator("dist/workflow-bundle.js");
  const differingSeeds: number[] = [];
  for (const [seed, expected] of expectedDigests.entries())
    if (hashTrace(await simulator.simulateRun(seed)) !== expected) differingSeeds.push(seed);
  expect(expectedDigests).toHaveLength(400);
  expect(differingSeeds).toEqual([]);
});
