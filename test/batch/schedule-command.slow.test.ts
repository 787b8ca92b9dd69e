import { describe, it } from "vitest";
import { APP_PATH, createBatchFixture } from "./support.js";

describe.concurrent("perdure schedule", () => {
  it("sets a batch's schedule, shows its next starts in its time zone, and triggers it", async (context) => {
    const { expect } = context;
    const { spawnCli, runCli, runCliJson, readLedger } = createBatchFixture(context);
    const setArgs = ["schedule", "set", "books", APP_PATH, "--cron", "0 2 1 1 *", "--timezone", "Asia/Tokyo"];
    const { code, stdout, stderr } = await runCli(...setArgs);
    expect([code, stderr]).toEqual([0, expect.stringContaining("No worker is polling")]);
    expect(stdout.match(/\d{4}-01-01 02:00:00 GMT\+9, in /g)).toHaveLength(5);
    const schedule = await runCliJson(...setArgs);
    expect(schedule).toMatchObject({ id: "books", batch: "nightly", agent: "clerk", paused: false });
    expect(schedule.next[0]).toMatch(/-12-31T17:00/);

    expect((await runCli("schedule", "pause", "books")).stdout).toContain("It is paused.");
    await expect.poll(async () => (await runCli("schedule", "list")).stdout).toMatch(/books +batch nightly .* paused/);
    expect(await runCliJson("schedule", "resume", "books")).toEqual(schedule);

    spawnCli("worker", APP_PATH);
    expect(await runCliJson("schedule", "trigger", "books")).toEqual({ id: "books", triggered: true });
    await expect.poll(readLedger).toEqual(["001", "002"]);
    await expect.poll(() => runCliJson("jobs", "--schedule", "books")).toMatchObject([{ status: "completed" }]);

    expect((await runCli("schedule", "delete", "books")).code).toBe(0);
    const afterDelete = await runCli("schedule", "show", "books");
    expect([afterDelete.code, afterDelete.stderr]).toEqual([
      1,
      expect.stringContaining('There is no schedule "books"'),
    ]);
  });

  it("starts an agent at an interval", async (context) => {
    const { spawnCli, runCli, readLedger } = createBatchFixture(context);
    spawnCli("worker", APP_PATH);
    await runCli("schedule", "set", "tick", "--every", "2s", "--agent", "clerk", "--input", '{"id": "007"}');
    await context.expect.poll(() => readLedger().slice(0, 2)).toEqual(["007", "007"]);
    await runCli("schedule", "delete", "tick");
  });

  it.for([
    [["--cron", "0 25 * * *"], '"0 25 * * *" is not a usable cron expression'],
    [["--cron", "0 2 * * *", "--timezone", "Paris"], '"Paris" is not a time zone'],
    [["--every", "30"], "--every"],
    [[], "Pass exactly one of --cron"],
    [["--every", "1 day", "--batch", "weekly"], "Set --batch to one of: nightly"],
  ] as const)("rejects %j", async ([flags, message], context) => {
    const { code, stderr } = await createBatchFixture(context).runCli("schedule", "set", "books", APP_PATH, ...flags);
    context.expect([code, stderr]).toEqual([2, context.expect.stringContaining(message)]);
  });
});
