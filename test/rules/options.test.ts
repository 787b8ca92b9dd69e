import { expect, it } from "vitest";
import { createTestEngine } from "../support/engine.js";
import { createCaller, createWriteTool } from "./support.js";

const limit = { name: "daily", max: 10, period: "1 day" };
const key = () => "INV-7";

it.each([
  [{ key: "invoice" }, "function as `key`"],
  [{ key, effect: "read" }, '"read"'],
  [{ key, keyTtl: "soon" }, "keyTtl"],
  [{ key, keyTtl: 400 }, "400 milliseconds"],
  [{ limits: [{ ...limit, approval: key }] }, "is a function"],
  [{ keyTtl: "1 day" }, "no `key`"],
  [{ compensate: true }, "function as `compensate`"],
  [{ compensate: key, effect: "read" }, "`compensate` does not apply"],
  [{ limits: limit }, "array as `limits`"],
  [{ limits: [null] }, "limits[0]"],
  [{ limits: [{ ...limit, name: "" }] }, "limits[0].name"],
  [{ limits: [{ ...limit, max: "10" }] }, "limits[0].max"],
  [{ limits: [{ ...limit, max: -1 }] }, "limits[0].max"],
  [{ limits: [{ ...limit, period: undefined }] }, "limits[0].period"],
  [{ limits: [{ ...limit, amount: 5 }] }, "function as `amount`"],
  [{ limits: [{ ...limit, maximum: 5 }] }, "no option `maximum`"],
  [{ limits: [{ ...limit, approval: { roles: [] } }] }, "limits[0].approval"],
  [{ limits: [limit, limit] }, "twice"],
  [{ approval: { stages: [] } }, "stages"],
  [{ approval: { stages: [{ role: "cfo" }] } }, "stages[0] has no option `role`"],
  [{ approval: { stages: [{}, { quorum: 0 }] } }, "stages[1].quorum"],
  [{ approval: { stages: [{}], roles: ["cfo"] } }, "Move them into a stage"],
  [{ approval: { evidence: key } }, "evidence is a function"],
])("refuses to start with a mistake in a tool's rules, and names the tool (%#)", async (options, problem) => {
  const error = await createTestEngine({ tools: [createWriteTool("pay", options)] }).catch((error) => error);
  expect(error).toMatchObject({ code: "invalid", message: expect.stringContaining(problem) });
  expect(error.message).toContain('Tool "pay"');
});

it("refuses two tools that disagree on a limit", async () => {
  const tools = [10, 20].map((max) => createWriteTool(`pay_${max}`, { limits: [{ ...limit, max }] }));
  await expect(createTestEngine({ tools })).rejects.toThrow(/"pay_20".*20 per 1 day.*"pay_10".*10 per 1 day/);
});

it.each([["failure"], "failed"].map((value) => [value]))("refuses the compensateOn %j", async (compensateOn) => {
  await expect(createTestEngine({ agents: [createCaller("payer", [], { compensateOn })] })).rejects.toThrow(
    /"payer" has compensateOn/,
  );
});
