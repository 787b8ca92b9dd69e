import { expect, it } from "vitest";
import { ALL_OUTCOMES, runInterleavings } from "./interleavings.js";

it("executes a call at most once, with arguments that a quorum of eligible voters approved before expiry", async () => {
  expect(await runInterleavings(3, 32)).toEqual(ALL_OUTCOMES);
});
