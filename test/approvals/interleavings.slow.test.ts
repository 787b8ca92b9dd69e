import { expect, it } from "vitest";
import { ALL_OUTCOMES, runInterleavings } from "./interleavings.js";

it("executes a call at most once, and only as approved, in 120 interleavings", { timeout: 600_000 }, async () => {
  expect(await runInterleavings(2027, 120)).toEqual(ALL_OUTCOMES);
});
