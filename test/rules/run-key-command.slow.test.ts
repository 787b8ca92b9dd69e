import { it } from "vitest";
import { createScriptInput, createTestProject, createToolCallResponse } from "../cli/helpers.js";

it("`perdure run --key` resumes the open run, and `perdure show` prints its key", async (context) => {
  const { expect } = context;
  const { spawnCli, runCli, runShell } = createTestProject(context);
  const input = createScriptInput(createToolCallResponse("pay", { cents: 900 }));
  const first = spawnCli("run", "app.ts", input, "--key", "INV-7");
  const [, runId] = await first.waitForOutput(/run (\S+-[0-9a-f]{16})/);
  const [approveCommand] = await first.waitForOutput(/perdure approve .*/);
  const second = spawnCli("run", "app.ts", createScriptInput({ text: "Other." }), "--key", "INV-7", "--no-worker");
  await second.waitForOutput(new RegExp(`run ${runId}`));
  expect((await runCli("show", runId)).stdout).toContain("key INV-7");
  await runShell(approveCommand);
  for (const { exited } of [first, second])
    expect(await exited).toMatchObject({ code: 0, stdout: expect.stringContaining("Result: paid 900") });
});
