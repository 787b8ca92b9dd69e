import { expect, it, onTestFinished } from "vitest";
import { createTestEngine } from "../support/engine.js";
import { createEventCall, createEventTool, createKey, createWaiter, startWaiting } from "./support.js";

it("fails a run whose `resume` a deploy has removed, and resumes it with the same event once that is back", async () => {
  const [taskQueue, key] = [createKey(), createKey()];
  let engine;
  onTestFinished(() => engine.stop());
  async function deploy(...tools: object[]) {
    await engine?.stop();
    engine = await createTestEngine({ taskQueue, agents: [createWaiter("waiter", { tools })] });
    return engine.client;
  }
  const confirm = createEventTool("confirm", { resume: (_args, { data }) => `Checked ${data}.` });
  const { id } = await startWaiting(await deploy(confirm), [createEventCall(key, { name: "confirm" })]);
  await (await deploy()).sendEvent(key, "T-1");
  await expect(engine.client.run(id).result()).rejects.toThrow("its `resume` is no longer deployed");
  const run = (await deploy(confirm)).run(id);
  await run.retry();
  expect(await run.result()).toMatchObject({ output: '["Checked T-1."]', inDoubtCalls: [] });
});
