import { randomUUID } from "node:crypto";
import { getEventListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { isGrpcDeadlineError } from "@temporalio/client";
import { describe, it } from "vitest";
import { Client } from "../../dist/client/client.js";
import { resolveSettings } from "../../dist/store/settings.js";
import { Store } from "../../dist/store/store.js";
import { type OutageKind, startOutageProxy } from "../../scripts/chaos/outage-proxy.js";
import { spawnNode } from "../production/support.js";
import { address } from "../support/engine.js";

/** Longer than the first two retry delays. */
const RETRY_WINDOW_MS = 800;

/** Starts a run, a job and a session that no worker executes, and then an outage. */
async function startOutage(kind?: OutageKind) {
  const proxy = await startOutageProxy(address);
  const store = await Store.open(resolveSettings({ address: proxy.address, taskQueue: randomUUID() }));
  const client = new Client(store);
  const session = client.session("agent", randomUUID());
  const [run, job, message] = await Promise.all([
    client.start("agent", "Go."),
    client.batch("agent", [{ input: "Go." }]),
    session.send("Go."),
  ]);
  proxy.setOutage(kind);
  return {
    ...{ proxy, store, client, run, job, session, message },
    async [Symbol.asyncDispose]() {
      await client.close();
      proxy[Symbol.dispose]();
    },
  };
}

/** Returns each promise's value or error, or "pending". No retry sequence ends by itself within the timeout. */
const getOutcomes = (promises: Promise<unknown>[]) =>
  Promise.all(promises.map((promise) => Promise.race([promise.catch((error) => error), sleep(6000, "pending")])));

describe.concurrent.for(["refused", "stalled"] as const)("while connections are %s", (kind) => {
  it("an abort signal ends every wait", async ({ expect }) => {
    await using outage = await startOutage(kind);
    const { run, job, session, message } = outage;
    const signal = AbortSignal.timeout(RETRY_WINDOW_MS);
    const outcomes = await getOutcomes([
      ...[run.result({ signal }), message.result({ signal }), job.ended({ signal })],
      ...[job.results({ signal }), run.events({ signal }), session.events({ signal })].map((source) =>
        Array.fromAsync(source as AsyncIterable<unknown>),
      ),
    ]);
    expect(outcomes).toEqual([signal.reason, signal.reason, signal.reason, signal.reason, [], []]);
  });

  it("a deadline ends a call, a long poll, and a call with a later deadline", async ({ expect }) => {
    await using outage = await startOutage(kind);
    const { store, run } = outage;
    const calls = [
      () => store.service.getSystemInfo({}),
      () => store.temporal.workflow.getHandle(run.id).signal("unused"),
      () => run.result(),
      () => store.connection.withDeadline(Date.now() + 60_000, () => run.describe()),
    ];
    const deadline = Date.now() + RETRY_WINDOW_MS;
    const outcomes = await getOutcomes(calls.map((call) => store.connection.withDeadline<unknown>(deadline, call)));
    expect(outcomes.map(isGrpcDeadlineError)).toEqual([true, true, true, true]);
  });

  it("close() rejects pending and later calls", async ({ expect }) => {
    await using outage = await startOutage(kind);
    const { client, run } = outage;
    const outcomes = getOutcomes([run.result(), run.describe(), client.workers()]);
    await sleep(RETRY_WINDOW_MS);
    await client.close();
    const expected = { code: "unavailable", message: "The client has been closed." };
    expect(await outcomes).toMatchObject([expected, expected, expected]);
    await expect(run.describe()).rejects.toMatchObject(expected);
  });
});

it.concurrent("a process exits without an error after close() between two retries", async ({ expect }) => {
  using proxy = await startOutageProxy(address);
  const script = `
    import { connect } from "perdure/client";
    const client = await connect({ address: "${proxy.address}" });
    console.log("connected");
    (async () => { for (;;) await client.workers(); })().catch((error) => console.log(error.code));
    process.once("SIGUSR2", () => client.close());`;
  const spawned = spawnNode(["--input-type=module", "--eval", script]);
  await expect.poll(() => spawned.stdout).toContain("connected");
  proxy.setOutage("refused");
  await sleep(RETRY_WINDOW_MS);
  spawned.child.kill("SIGUSR2");
  expect([await spawned.exited, spawned.stdout, spawned.stderr]).toEqual([0, "connected\nunavailable\n", ""]);
});

it.concurrent("a call outlasts a short outage, and leaves no listener on its signal", async ({ expect }) => {
  await using outage = await startOutage("refused");
  const { signal } = new AbortController();
  const description = outage.store.withSignal(signal, () => outage.run.describe());
  await sleep(RETRY_WINDOW_MS);
  outage.proxy.setOutage();
  expect(await description).toMatchObject({ status: "running" });
  expect(getEventListeners(signal, "abort")).toEqual([]);
});
