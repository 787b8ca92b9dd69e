import { Client, Connection } from "@temporalio/client";
import { CronExpressionParser } from "cron-parser";
import { batch, connect } from "perdure";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { address, createTestEngine } from "../support/engine.js";
import { createItems, payer, payments } from "./support.js";

const invoices = batch({
  name: "invoices",
  agent: payer,
  concurrency: 1,
  // Without keys, because a later job skips an item whose key is still open.
  items: () => [...createItems(2, "large-nightly"), ...createItems(1, "small-nightly")].map(({ input }) => ({ input })),
});

let engine;
let client;
let temporal: Client;
beforeAll(async () => {
  engine = await createTestEngine({ batches: [invoices] });
  client = engine.client;
  temporal = new Client({ connection: await Connection.connect({ address }) });
});
afterAll(async () => {
  await temporal.connection.close();
  await engine.stop();
});

const agentTarget = { agent: payer, input: "never" };
const yearly = { cron: "0 0 1 1 *" };
const getScheduleHandle = (id: string) => temporal.schedule.getHandle(`${engine.taskQueue}/${id}`);
const listScheduledRuns = async (id: string) =>
  (await Array.fromAsync(client.runs())).filter((run) => run.id.startsWith(`${id}-`));

/** Returns the times between `from` and `to` at which Temporal would start schedule `id`. */
async function listStartTimes(id: string, from: string, to: string) {
  const toProtoTimestamp = (iso: string) => ({ seconds: Date.parse(iso) / 1000 }) as any;
  const { scheduleId } = getScheduleHandle(id);
  const request = {
    namespace: "default",
    scheduleId,
    startTime: toProtoTimestamp(from),
    endTime: toProtoTimestamp(to),
  };
  const { startTime } = await temporal.workflowService.listScheduleMatchingTimes(request);
  return startTime.map(({ seconds }) => new Date(Number(seconds) * 1000).toISOString().slice(0, 16));
}

/** Returns the last Sunday of `month` next year, plus `dayOffset` days. Paris changes its UTC offset on that Sunday. */
function getLastSunday(month: number, dayOffset = 0) {
  const firstDay = Temporal.Now.plainDateISO("UTC").add({ years: 1 }).with({ month, day: 1 });
  const lastDay = firstDay.with({ day: firstDay.daysInMonth });
  return lastDay.add({ days: dayOffset - (lastDay.dayOfWeek % 7) }).toString();
}

describe.concurrent("a schedule", () => {
  it("starts a batch again while the previous job's items wait for approval", async ({ expect }) => {
    await client.schedules.set("nightly", { every: "2s", batch: invoices });
    const listWaitingJobs = async () =>
      (await Array.fromAsync(client.jobs({ schedule: "nightly" }))).filter(({ status }) => status === "waiting");
    await expect
      .poll(async () => (await listWaitingJobs()).length, { interval: 500, timeout: 110_000 })
      .toBeGreaterThanOrEqual(2);
    await client.schedules.delete("nightly");
    const progress = { total: 3, waiting: 2, completed: 1 };
    for (const job of await listWaitingJobs())
      expect(job).toMatchObject({ schedule: "nightly", batch: "invoices", progress });
  });

  it("starts an agent again while its previous run waits for approval", async ({ expect }) => {
    await client.schedules.set("asks", { every: "2s", agent: payer, input: "large-digest" });
    await expect
      .poll(async () => (await listScheduledRuns("asks")).length, { interval: 500 })
      .toBeGreaterThanOrEqual(2);
    await client.schedules.delete("asks");
  });

  it("skips a start while the previous run is still running", async ({ expect }) => {
    await client.schedules.set("busy", { every: "1s", agent: payer, input: "stuck" });
    await expect
      .poll(async () => (await getScheduleHandle("busy").describe()).info.numActionsSkippedOverlap, { interval: 500 })
      .toBeGreaterThan(1);
    await expect(client.schedules.trigger("busy")).rejects.toMatchObject({ code: "conflict" });
    await client.schedules.delete("busy");
    await expect.poll(() => listScheduledRuns("busy")).toHaveLength(1);
    await client.run((await listScheduledRuns("busy"))[0].id).cancel();
  });

  it("changes nothing when it is set twice, and stays paused when it is changed", async ({ expect }) => {
    const first = await client.schedules.set("twice", { ...yearly, ...agentTarget });
    expect(await client.schedules.set("twice", { ...agentTarget, ...yearly })).toEqual(first);
    expect((await getScheduleHandle("twice").describe()).info.lastUpdatedAt).toBeUndefined();
    await client.schedules.pause("twice");
    const changed = await client.schedules.set("twice", { cron: "0 0 1 6 *", agent: "payer", input: "by-hand" });
    expect(changed).toMatchObject({ cron: "0 0 1 6 *", input: "by-hand", paused: true, next: [] });
    await client.schedules.trigger("twice");
    await expect.poll(() => payments).toContain("by-hand");
    await client.schedules.resume("twice");
    expect((await client.schedules.get("twice")).next[0]).toMatch(/-06-01T00:00/);
  });

  it("is scoped to its task queue, and is not found after deletion", async ({ expect }) => {
    const otherClient = await connect({ address, taskQueue: `${engine.taskQueue}-other` });
    await otherClient.schedules.set("own", { ...yearly, agent: "payer", input: "theirs" });
    await client.schedules.set("own", { ...yearly, agent: "payer", input: "ours" });
    await expect
      .poll(() => Array.fromAsync(otherClient.schedules.list()))
      .toMatchObject([{ id: "own", input: "theirs" }]);
    await otherClient.schedules.delete("own");
    expect(await Array.fromAsync(otherClient.schedules.list())).toEqual([]);
    for (const method of ["get", "pause", "resume", "trigger", "delete"]) {
      await expect(otherClient.schedules[method]("own")).rejects.toMatchObject({ code: "not_found" });
    }
    await otherClient.close();
    expect((await client.schedules.get("own")).input).toBe("ours");
  });

  it.each(["30 9 * * MON-FRI", "0 12 13 * 5", "*/20 6 1 JUL,jan *", "0 8 * * 7", "0 8 * * WED", "@monthly"])(
    "starts when cron would, for %s",
    async (cron) => {
      const id = `cron-${cron.replace(/\W/g, "_")}`;
      const currentDate = new Date();
      const { next } = await client.schedules.set(id, { cron, timezone: "Asia/Kolkata", ...agentTarget });
      await client.schedules.delete(id);
      const expected = CronExpressionParser.parse(cron, { tz: "Asia/Kolkata", currentDate }).take(10);
      expect(next).toEqual(expected.map((date) => date.toISOString()));
    },
  );

  it("starts an hour later when a daylight saving transition skips its time", async ({ expect }) => {
    await client.schedules.set("spring", { cron: "30 2 * 3 *", timezone: "Europe/Paris", ...agentTarget });
    expect(await listStartTimes("spring", getLastSunday(3, -1), getLastSunday(3, 2))).toEqual([
      `${getLastSunday(3, -1)}T01:30`,
      `${getLastSunday(3)}T01:30`,
      `${getLastSunday(3, 1)}T00:30`,
    ]);
  });

  it.for([
    ["Europe/Paris", "30 2 * 10 *", getLastSunday(10)],
    ["America/New_York", "30 1 * 11 *", getLastSunday(10, 7)],
  ])(
    "starts once when a daylight saving transition in %s repeats its time",
    async ([timezone, cron, day], { expect }) => {
      const id = timezone.replace("/", "-");
      await client.schedules.set(id, { cron, timezone, agent: payer, input: id });
      const [start, end] = [`${day}T00:00Z`, `${day}T12:00Z`];
      const handle = getScheduleHandle(id);
      await handle.backfill({ start: new Date(start), end: new Date(end), overlap: "ALLOW_ALL" });
      const getRecentActions = async () => (await handle.describe()).info.recentActions;
      await expect.poll(getRecentActions).toHaveLength((await listStartTimes(id, start, end)).length);
      for (const { action } of await getRecentActions())
        await temporal.workflow.getHandle(action.workflow.workflowId).result();
      expect(payments.filter((entry) => entry === id)).toHaveLength(1);
    },
  );

  it.each([
    [{ cron: "0 25 * * *" }, "got value 25 expected range 0-23"],
    [{ cron: "0 0 2 * * *" }, "it needs 5 fields"],
    [{ cron: "nightly" }, "it needs 5 fields"],
    [{ cron: "0 0 30 2 *" }, "not a usable cron expression"],
    [{ cron: "0 0 31 2,4 *" }, "not a usable cron expression"],
    [{ cron: "0 0 * * 1#2" }, "not supported"],
    [{ cron: "0 0 * * 5L" }, "not supported"],
    [{ ...yearly, timezone: "Paris" }, '"Paris" is not a time zone'],
    [{ ...yearly, timezone: "+02:00" }, "is not a time zone"],
    [{ every: "soon" }, '`every` is "soon"'],
    [{ every: 60 }, "whole seconds"],
    [{ every: "1 day", timezone: "Europe/Paris" }, "no option `timezone`"],
    [{ every: "1 day", ...yearly }, "one of `cron` and `every`"],
    [{ ...yearly, batch: invoices }, "one of `batch` and `agent`"],
    [{ ...yearly, overlap: "queue" }, 'Use "skip", "allow" or "buffer"'],
    [{ ...yearly, input: undefined }, "The input is empty"],
  ])("rejects %j", async (options, message) => {
    await expect(client.schedules.set("refused", { ...agentTarget, ...options })).rejects.toThrow(message);
    await expect(client.schedules.get("refused")).rejects.toMatchObject({ code: "not_found" });
  });
});
