import { randomUUID } from "node:crypto";
import { Client, Connection } from "@temporalio/client";
import * as fc from "fast-check";
import { agent, connect, dataConverter, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { createMapStorage } from "../runs/support.js";
import { address, createTestEngine, waitForEvent } from "../support/engine.js";
import { temporalClient } from "../support/temporal-client.js";
import { createEncryptionKey } from "./support.js";

const pay = tool({ name: "pay", description: "Pay.", input: z.object({}), approval: true, run: () => "paid" });
const payer = agent({
  name: "payer",
  tools: [pay],
  model: scriptedModel([{ calls: [{ name: "pay" }] }, { text: "Paid." }]),
});
const finance = { user: { id: "finance-1" } };

/** Creates a task queue with one run that waits for approval, and no worker. */
async function createSuspendedRun(encryptionKeys) {
  const connectionOptions = { address, taskQueue: randomUUID() };
  const engine = await createTestEngine({ ...connectionOptions, agents: [payer], encryptionKeys });
  const run = await engine.client.start(payer, "Pay the invoice.");
  const { approval } = await waitForEvent(run, "approval.requested");
  await engine.stop();
  const startWorker = (keys) => createTestEngine({ ...connectionOptions, agents: [payer], encryptionKeys: keys });
  async function finishRun(keys) {
    const { client, stop } = await startWorker(keys);
    await client.approvals.approve(approval.id, finance);
    return client.run(run.id).result().finally(stop);
  }
  return {
    runId: run.id,
    startWorker,
    finishRun,
    connectClient: (keys) => connect({ ...connectionOptions, encryptionKeys: keys }),
  };
}

async function withClient(options, use: (client) => Promise<unknown>) {
  const client = await connect({ address, ...options });
  await use(client).finally(() => client.close());
}

describe.concurrent("encryption", () => {
  it("lets a suspended run finish under a new key, and the old key be dropped afterwards", async () => {
    const [oldKey, newKey] = [createEncryptionKey("old"), createEncryptionKey("fresh")];
    const queue = await createSuspendedRun([oldKey]);
    expect(await queue.finishRun([newKey, oldKey])).toMatchObject({ output: "Paid." });

    await expect(queue.startWorker([oldKey])).rejects.toThrow(/lacks key "fresh"/);
    const { client, stop } = await queue.startWorker([newKey]);
    await expect(client.run(queue.runId).transcript()).rejects.toThrow(/encrypted with key "old"/);
    await waitForEvent(await client.start(payer, "Pay another."), "approval.requested").finally(stop);
  });

  it.for([
    { name: "an inline input", input: "Pay.", isEncrypted: true },
    { name: "an input in storage", input: "Pay. ".repeat(20_000), isEncrypted: true },
    { name: "an unencrypted input", input: "Pay.", isEncrypted: false },
  ])("re-encrypts $name, once, when its schedule is set again", async ({ input, isEncrypted }) => {
    const [oldKeys, newKey] = [isEncrypted ? [createEncryptionKey("old")] : [], createEncryptionKey("fresh")];
    const options = { taskQueue: randomUUID(), storage: createMapStorage() };
    const readStoredInput = async () => {
      const request = { namespace: "default", scheduleId: `${options.taskQueue}/daily` };
      return (await temporalClient.workflowService.describeSchedule(request)).schedule!.action!.startWorkflow!.input;
    };
    const schedule = { agent: payer, input, every: "1000 days" } as const;
    await withClient({ ...options, encryptionKeys: oldKeys }, (client) => client.schedules.set("daily", schedule));
    await withClient({ ...options, encryptionKeys: [newKey, ...oldKeys] }, async (client) => {
      await client.schedules.set("daily", schedule);
      // Each encryption has a new salt, so equal bytes mean that nothing was written.
      const stored = await readStoredInput();
      await client.schedules.set("daily", schedule);
      expect(await readStoredInput()).toEqual(stored);
      expect(Buffer.from(stored!.payloads![1].metadata!.key ?? []).toString()).toBe("fresh");
    });
    await withClient({ ...options, encryptionKeys: [newKey] }, async (client) =>
      expect((await client.schedules.get("daily")).input === input).toBe(true),
    );
  });

  it("repairs a schedule whose key was dropped when it is set again, and keeps it paused", async () => {
    const taskQueue = randomUUID();
    const schedule = { agent: payer, input: "Pay.", every: "1000 days" } as const;
    await withClient({ taskQueue, encryptionKeys: [createEncryptionKey("old")] }, async (client) => {
      await client.schedules.set("daily", schedule);
      await client.schedules.pause("daily");
    });
    await withClient({ taskQueue, encryptionKeys: [createEncryptionKey("fresh")] }, async (client) => {
      await expect(client.schedules.get("daily")).rejects.toThrow(/encrypted with key "old"/);
      expect(await client.schedules.set("daily", schedule)).toMatchObject({ input: "Pay.", paused: true });
    });
  });

  it("can be enabled while runs are suspended", async () => {
    const queue = await createSuspendedRun([]);
    expect(await queue.finishRun([createEncryptionKey("first")])).toMatchObject({ output: "Paid." });
  });

  it("rejects workers and clients with a wrong or missing key, and leaves runs intact", async () => {
    const key = createEncryptionKey("main");
    const queue = await createSuspendedRun([key]);
    for (const open of [queue.startWorker, queue.connectClient]) {
      await expect(open([createEncryptionKey("main")])).rejects.toThrow(/key "main" is not the one/);
      await expect(open([createEncryptionKey("other")])).rejects.toThrow(/lacks key "main"/);
      await expect(open([])).rejects.toThrow(/lacks key "main"/);
    }
    await expect(queue.connectClient([createEncryptionKey("early"), key])).rejects.toThrow(
      /No worker has encryption key "early"/,
    );
    expect(await queue.finishRun([key])).toMatchObject({ output: "Paid." });
  });

  it("rejects a malformed key without printing it", async () => {
    const { key } = createEncryptionKey("main");
    const error = await connect({ address, encryptionKeys: [{ id: key, key: "main" }] }).catch((thrown) => thrown);
    expect(error.message).toMatch(/key number 1 is not usable.*openssl rand/);
    expect(error.message).not.toContain(key);
  });
});

describe("the exported data converter", () => {
  const converter = dataConverter({ address, encryptionKeys: [createEncryptionKey("main")] });
  const [codec] = converter.payloadCodecs!;

  it("round-trips any payload, and detects any modified byte", () =>
    fc.assert(
      fc.property(fc.uint8Array({ minLength: 1 }), fc.nat(), async (data, index) => {
        const [encrypted] = await codec.encode([{ metadata: {}, data }]);
        expect([...(await codec.decode([encrypted]))[0].data!]).toEqual([...data]);
        encrypted.data![index % encrypted.data!.length] ^= 1;
        await expect(codec.decode([encrypted])).rejects.toThrow(/key "main"/);
      }),
      { seed: 1 },
    ));

  it("moves a failure's message and stack into a payload, where they are encrypted", async () => {
    const { failureConverter, payloadConverter } = new Client({
      connection: Connection.lazy({ address }),
      dataConverter: converter,
    }).options.loadedDataConverter;
    const failure = failureConverter.errorToFailure(new Error("SECRET-message"), payloadConverter);
    expect(`${failure.message} ${failure.stackTrace}`).not.toContain("SECRET");
    expect(Buffer.from(failure.encodedAttributes!.data!).toString()).toContain("SECRET-message");
  });
});
