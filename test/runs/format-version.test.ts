import { randomUUID } from "node:crypto";
import { Client, Connection } from "@temporalio/client";
import { agent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { expect, it } from "vitest";
import { address, createTestEngine } from "../support/engine.js";

it("neither reads nor executes a run that a newer release started, and leaves it open", async () => {
  const model = scriptedModel([{ text: "Done." }]);
  const engine = await createTestEngine({ agents: [agent({ name: "greeter", model })] });
  const connection = await Connection.connect({ address });
  try {
    const handle = await new Client({ connection }).workflow.start("perdureRun", {
      workflowId: randomUUID(),
      taskQueue: engine.taskQueue,
      args: [{ v: 99, agent: "greeter", input: "Hello." }],
    });
    const expected = /format version 99.*Upgrade Perdure/;
    await expect(engine.client.run(handle.workflowId).transcript()).rejects.toThrow(expected);
    const getTaskFailure = async () =>
      (await handle.fetchHistory()).events?.find((event) => event.workflowTaskFailedEventAttributes)
        ?.workflowTaskFailedEventAttributes?.failure?.message;
    await expect.poll(getTaskFailure).toMatch(expected);
    expect((await handle.describe()).status.name).toBe("RUNNING");
    expect(model.requests).toEqual([]);
    await handle.terminate();
  } finally {
    await Promise.all([connection.close(), engine.stop()]);
  }
});
