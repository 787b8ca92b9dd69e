import { join } from "node:path";
import { describe, it, type TestContext } from "vitest";
import { hasPseudoTerminal, REPOSITORY_ROOT } from "../support/cli-fixture.js";
import { createMockProvider } from "../support/provider/mock-provider.js";
import { startMockServer } from "../support/provider/mock-server.js";
import { createTestProject } from "./helpers.js";

/** Sets up `npm start` with a temporary data directory. Skips `prestart`, because the suite has already built. */
function createRefundsFixture(context: TestContext) {
  const project = createTestProject(context, { embedded: true });
  project.env.PERDURE_DATA_DIR = project.resolvePath("data");
  project.env.npm_config_update_notifier = "false";
  return {
    ...project,
    npmStart: ["npm", "start", "--silent", "--ignore-scripts", "--prefix", REPOSITORY_ROOT] as const,
  };
}

describe("npm start", () => {
  it("looks up the order, simulates the approver, refunds, and stores the run", async (context) => {
    const { expect } = context;
    const { spawnCommand, npmStart, runShell } = createRefundsFixture(context);
    const { code, stdout, stderr } = await spawnCommand(...npmStart).exited;
    expect([code, stderr]).toEqual([0, "MISTRAL_API_KEY is not set, so a scripted model stands in for Mistral.\n"]);
    expect(stdout).toMatch(/→ lookup_order.*\n→ refund_policy.*\n←/);
    expect(stdout).toMatch(/Refund \$249\.00.*plays the approver.*Refunded \$249\.00.*Answer: .*refunded \$249\.00/s);
    const shown = await runShell(/perdure show .*/.exec(stdout)![0]);
    expect(shown.stdout).toMatch(/finance-1 approved.*■ completed/s);
  });

  it.skipIf(!hasPseudoTerminal())("prompts on a terminal, and refunds nothing if the answer is no", async (context) => {
    const { expect } = context;
    const { spawnInTerminal, npmStart } = createRefundsFixture(context);
    const { waitForOutput, sendKeys, exited } = spawnInTerminal(...npmStart);
    await waitForOutput(/\[y\/N\]/).then(() => sendKeys("n\r"));
    const { code, stdout } = await exited;
    expect([code, stdout]).toEqual([0, expect.stringMatching(/denied by finance-1.*wasn't able to refund/s)]);
    expect(stdout).not.toContain("Refunded");
  });

  it("uses Mistral when it has a key", async (context) => {
    const { expect, onTestFinished } = context;
    const mockServer = await startMockServer();
    onTestFinished(mockServer.close);
    const lookup = { id: "lookup001", name: "lookup_order", arguments: '{"orderId":"A-1003"}' };
    const { requests } = createMockProvider(mockServer, "mistral", [
      { calls: [lookup] },
      { text: "From the provider." },
    ]);
    const { spawnCommand, npmStart, env } = createRefundsFixture(context);
    Object.assign(env, { MISTRAL_API_KEY: "test", MISTRAL_BASE_URL: `${mockServer.origin}/0` });
    const result = await spawnCommand(...npmStart).exited;
    expect(result).toEqual({ code: 0, stdout: expect.stringContaining("Answer: From the provider."), stderr: "" });
    expect(requests[1].raw).toContain("Espresso machine");
  });
});

it("the payables example pays each invoice once, and undoes a bounced and a denied one", async (context) => {
  const { expect } = context;
  const { spawnCommand } = createTestProject(context, { embedded: true });
  const { code, stdout, stderr } = await spawnCommand(
    join(REPOSITORY_ROOT, "node_modules/.bin/tsx"),
    join(REPOSITORY_ROOT, "examples/payables/main.ts"),
  ).exited;
  expect(code, stderr).toBe(0);
  expect(stdout.split("\n\n").slice(1)).toEqual(
    [
      /by email and by portal.*manager-1 approves.*has settled\.$/s,
      /Already paid/,
      /manager-1 approves.*finance-1 approves.*finance-2 approves.*crashed.*has settled/s,
      /\$18,400.00 of its daily \$20,000.00.*cfo-1 approves.*has settled/s,
      /has bounced.*Undone: the payment.*Undone: the booking/s,
      /account has changed.*manager-1 denies.*Undone: the booking/s,
      /^Bank statement\n +INV-310 .* paid\n +INV-311 .* paid\n +INV-312 .* paid\n +INV-313 .* returned\n$/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

describe("the collections example", () => {
  const runTsx = (context: TestContext, ...args: string[]) =>
    createTestProject(context, { embedded: true }).spawnCommand(join(REPOSITORY_ROOT, "node_modules/.bin/tsx"), ...args)
      .exited;

  it("ends a paid and a disputed invoice's runs, and leaves the third waiting", async (context) => {
    const { code, stdout, stderr } = await runTsx(context, join(REPOSITORY_ROOT, "examples/collections/main.ts"));
    context.expect(code, stderr).toBe(0);
    for (const text of ['{"status":"paid"}', '{"status":"waived"}', "waits for paid:INV-9 or reply:INV-9"])
      context.expect(stdout).toContain(text);
  });

  it("passes its own test", async (context) => {
    const { code, stdout } = await runTsx(
      context,
      "--test",
      join(REPOSITORY_ROOT, "examples/collections/collections.test.ts"),
    );
    context.expect([code, stdout]).toEqual([0, context.expect.stringContaining("pass 1")]);
  });
});
