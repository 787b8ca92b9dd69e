import { describe, expect, it } from "vitest";
import { getFixturePath, runFixture, spawnOnSharedServer } from "./support.js";

const measurePeakMb = async (args: string[], options = {}): Promise<number> =>
  (await runFixture("measure-heap.js", { args, ...options })).peakMb;

describe("a thread's young generation", () => {
  it("stays within the limit, which it would otherwise exceed", async () => {
    expect(await measurePeakMb(["thread", "new_space", "limited"])).toBeLessThanOrEqual(12);
    expect(await measurePeakMb(["thread", "new_space", "default"])).toBeGreaterThan(12);
  });

  it.for([{ execArgv: ["--max-semi-space-size=32"] }, { env: { NODE_OPTIONS: "--max-semi-space-size=32" } }])(
    "follows the user's flag instead, given %j",
    async (options) => {
      expect(await measurePeakMb(["thread", "new_space", "limited"], options)).toBeGreaterThan(12);
    },
  );
});

describe("a thread's old generation", () => {
  const args = ["thread", "old_space", "limited"];
  const execArgv = ["--expose-gc"];

  it("stays smaller than with a 4 GB limit, which the user's flag restores", async () => {
    const limited = await runFixture("measure-heap.js", { args, execArgv });
    const overridden = await runFixture("measure-heap.js", {
      args,
      execArgv: [...execArgv, "--max-old-space-size=4096"],
    });
    expect(limited.limitMb).toBeLessThan(2048);
    expect(overridden.limitMb).toBeGreaterThan(4096);
    expect(limited.peakMb).toBeLessThan(overridden.peakMb * 0.8);
  });
});

describe("the process-wide heap growth flag", () => {
  it("makes V8 keep the old generation smaller", async () => {
    // A fixed heap limit, because V8's default growth factor depends on it.
    const options = { execArgv: ["--expose-gc", "--max-old-space-size=4096", "--max-semi-space-size=4"] };
    const defaultPeakMb = await measurePeakMb(["process", "old_space", "default"], options);
    expect(await measurePeakMb(["process", "old_space", "limited"], options)).toBeLessThan(defaultPeakMb * 0.8);
  });

  it.for([
    { title: "is set by the command line's worker", expected: true },
    { title: "does not replace the user's value", execArgv: ["--heap-growing-percent=200"], expected: false },
    { title: "does not replace a value spelled with _", execArgv: ["--heap_growing_percent=200"], expected: false },
    { title: "is not set with PERDURE_DEBUG=1", env: { PERDURE_DEBUG: "1" }, expected: false },
  ])("$title", async ({ execArgv = [], env, expected }) => {
    const cliArgs = ["dist/cli/main.js", "run", getFixturePath("report-flags-app.js"), "Hello?"];
    const cli = spawnOnSharedServer([...execArgv, ...cliArgs], env);
    expect(await cli.exited, cli.stderr).toBe(0);
    expect(cli.stderr).toContain(`hasChangedV8Flags: ${expected}`);
  });
});
