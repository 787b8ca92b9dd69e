import { once } from "node:events";
import { existsSync, truncateSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { describe, it } from "vitest";
import { createTestProject, TEST_APP_SOURCE } from "./helpers.js";

const files = {
  "empty.ts": "",
  "typo.ts": "export const a = ;",
  "throws.ts": "\nthrow new Error('No DATABASE_URL.');",
  "lost.ts": 'import "./gone.js";',
  "two.ts": TEST_APP_SOURCE.replace("const cashier", "export const cashier"),
  "twice.ts": TEST_APP_SOURCE.replace('name: "wire"', 'name: "pay"'),
  "latin.csv": Buffer.from("café", "latin1"),
  "latin.ts": Buffer.from(TEST_APP_SOURCE.replace("north", "sud-é"), "latin1"),
  "wide.txt": Buffer.from("wide", "utf16le"),
  "huge.pdf": "",
};

describe("an error is reported on one line that names its cause", () => {
  it.for([
    ["rnu", 2, "Did you mean run?"],
    ["runs --status open", 2, "running, waiting"],
    ["runs --since 01/02/2027", 2, "a date such as 2027-01-31"],
    ["runs --since 2027-02-30", 2, '--since is "2027-02-30"'],
    ["runs --data-dir here --address $TEMPORAL_ADDRESS", 2, "not both"],
    ["cancel", 2, "Pass either a run id or filters"],
    ["cancel --agent ''", 2, "Expected a non-empty value"],
    ["resume --status failed", 2, "runs that are paused"],
    ["run gone.ts Hi", 2, "The app file gone.ts does not exist"],
    ["run empty.ts Hi", 2, "exports no agent"],
    ["check typo.ts", 2, "typo.ts:1:17"],
    ["check throws.ts", 2, "No DATABASE_URL. (throws.ts:2)"],
    ["check latin.ts", 2, "latin.ts is not UTF-8"],
    ["check lost.ts", 2, "gone.js"],
    ["run twice.ts Hi", 2, 'two tools named "pay"'],
    ["run two.ts Hi", 2, "Set --agent to one of: cashier, support"],
    ["run app.ts", 2, "Pass the agent's input"],
    ["run app.ts ' '", 2, "The input is empty"],
    ["run app.ts Hi --max-time 30", 2, "Expected a duration"],
    ["run app.ts --file latin.csv", 2, "latin.csv is not UTF-8"],
    ["run app.ts --file wide.txt", 2, "wide.txt is not UTF-8"],
    ["run app.ts --file huge.pdf", 2, "exceeds the limit of 64 MB"],
    ["approve x --args '{cents: 1}'", 2, "--args is not JSON"],
    [`approve x --args '{"account": 12345678901234567890}'`, 2, "Pass it as a string"],
    ["show no-such-run", 1, 'There is no run "no-such-run"'],
    ["deny no-such-request", 1, "There is no pending request"],
  ] as const)("perdure %s", async ([line, code, expectedMessage], context) => {
    const { expect } = context;
    const { runShell, resolvePath } = createTestProject(context, { files });
    truncateSync(resolvePath("huge.pdf"), 2 ** 32);
    const result = await runShell(`perdure ${line}`);
    expect(result).toEqual({ code, stdout: "", stderr: expect.stringMatching(/^error: .*\n$/) });
    expect(result.stderr).toContain(expectedMessage);
  });

  it("when the server is unreachable", async (context) => {
    const { expect } = context;
    const { runShell } = createTestProject(context);
    const brokenServer = createServer();
    await once(brokenServer.listen(0, "127.0.0.1"), "listening");
    const address = `127.0.0.1:${(brokenServer.address() as AddressInfo).port}`;
    brokenServer.on("connection", (socket) => socket.destroy());
    const result = await runShell(`perdure runs --address ${address}`).finally(() => brokenServer.close());
    expect(result).toEqual({ code: 4, stdout: "", stderr: expect.stringMatching(`^error: .*${address}.*\n$`) });
  });

  it("when the data directory does not exist, without creating it", async (context) => {
    const { expect } = context;
    const { runCli, resolvePath } = createTestProject(context, { embedded: true });
    const stderr = expect.stringMatching(/The data directory .*\.perdure does not exist\. .*--data-dir.*\n$/);
    expect(await runCli("runs", "--json")).toEqual({ code: 0, stdout: "[]\n", stderr });
    expect(await runCli("export")).toEqual({ code: 1, stdout: "", stderr });
    expect((await runCli("check", "app.ts")).stdout).toBe("✓ app.ts is valid: agent support.\n");
    expect(existsSync(resolvePath(".perdure"))).toBe(false);
  });
});
