import { setImmediate as flushPromises } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { LongPollPool } from "../../dist/store/long-poll-pool.js";
import { RetryingConnection } from "../../dist/store/retrying-connection.js";

/** A pool of two slots. Its polls send no request, and stay open until `endPoll` or an abort. */
function createPool() {
  const connection = new RetryingConnection({ address: "127.0.0.1:1" });
  onTestFinished(() => connection.close());
  const pool = new LongPollPool(connection, 2);
  const openPolls = new Map<string, (name: string) => void>();
  const holdPoll = (name: string) => (signal: AbortSignal) =>
    new Promise((resolve, reject) => {
      openPolls.set(name, resolve);
      signal.onabort = () => openPolls.delete(name) && reject(signal.reason);
    });
  return {
    connection,
    startPoll(name: string, { isRenewal = false } = {}) {
      const result = pool.run(() => connection.runAbortable(holdPoll(name)), isRenewal);
      result.catch(() => {});
      return result;
    },
    endPoll(name: string) {
      openPolls.get(name)!(name);
      openPolls.delete(name);
    },
    listOpenPolls: () => flushPromises().then(() => [...openPolls.keys()]),
  };
}

it("gives a new wait the oldest poll's slot, and resumes that poll afterwards", async () => {
  const { startPoll, endPoll, listOpenPolls } = createPool();
  const [oldest] = ["oldest", "older", "vote"].map((name) => startPoll(name));
  expect(await listOpenPolls()).toEqual(["older", "vote"]);
  endPoll("vote");
  expect(await listOpenPolls()).toEqual(["older", "oldest"]);
  endPoll("oldest");
  expect(await oldest).toBe("oldest");
});

it("queues renewed polls in order", async () => {
  const { startPoll, endPoll, listOpenPolls } = createPool();
  for (const name of ["a", "b", "c", "d"]) startPoll(name, { isRenewal: true });
  expect(await listOpenPolls()).toEqual(["a", "b"]);
  endPoll("a");
  expect(await listOpenPolls()).toEqual(["b", "c"]);
});

it("rejects a queued poll on an abort or on close(), and gives it no slot", async () => {
  const { connection, startPoll, endPoll, listOpenPolls } = createPool();
  for (const name of ["a", "b"]) startPoll(name);
  const controller = new AbortController();
  const aborted = connection.withAbortSignal(controller.signal, () => startPoll("aborted", { isRenewal: true }));
  const [, closed] = ["c", "closed"].map((name) => startPoll(name, { isRenewal: true }));
  controller.abort(new Error("Stopped."));
  await expect(aborted).rejects.toThrow("Stopped.");
  endPoll("a");
  expect(await listOpenPolls()).toEqual(["b", "c"]);
  await connection.close();
  await expect(closed).rejects.toThrow("The client has been closed.");
});
