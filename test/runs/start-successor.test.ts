import { agent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { expect, it } from "vitest";
import { getJobInfo, readJobStart } from "../../dist/store/jobs.js";
import { startSuccessor } from "../../dist/store/start-successor.js";
import { createTestEngine } from "../support/engine.js";

it("does not restart a job from a state that another caller has already resumed", async () => {
  const engine = await createTestEngine({ agents: [agent({ name: "a", model: scriptedModel([{ error: "No." }]) })] });
  try {
    const { store } = engine.client as any;
    const job = await engine.client.batch("a", [{ input: "Go." }]);
    await job.ended();
    // A slow caller has read the closed job, and starts its successor only after a faster caller's has ended.
    const [predecessor, { input }] = [await getJobInfo(store, job.id), await readJobStart(store, job.id)];
    await job.retryFailed();
    await job.ended();
    const successor = (await getJobInfo(store, job.id)).execution;
    expect(successor).not.toEqual(predecessor.execution);
    await startSuccessor(store, predecessor, input);
    expect((await getJobInfo(store, job.id)).execution).toEqual(successor);
  } finally {
    await engine.stop();
  }
});
