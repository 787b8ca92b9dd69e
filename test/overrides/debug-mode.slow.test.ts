// Compares one engine with the overrides on and off. The second half shows that the SDK still needs each of them.
import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, it } from "vitest";
import { runFixture } from "./support.js";

/** The poll proxy's thread starts before the workflow thread. */
const POLL_PROXY_LIMIT_MB = 3;

describe("an engine in a library user's process", () => {
  let report;
  beforeAll(async () => {
    report = await runFixture("inspect-engine.js");
  });

  it("captures no stack traces in workflows, and leaves the process's own intact", () => {
    expect(report.workflowStackTrace).toContain("not enabled");
    expect(report.hasProcessStackTraces).toBe(true);
  });

  it("runs from a bundle whose source map is empty", () => {
    const encodedSourceMap = readFileSync("dist/workflow-bundle.js", "utf8").split("base64,").at(-1)!;
    expect(JSON.parse(atob(encodedSourceMap))).toMatchObject({ sources: [], mappings: "" });
  });

  it("logs nothing for a failed run", () => {
    expect(report.stderr).not.toContain("perdureRun");
  });

  it("limits the workflow thread's heap without changing the process", () => {
    expect(report).toMatchObject({
      youngGenerationLimitsMb: [POLL_PROXY_LIMIT_MB, 12],
      hasChangedV8Flags: false,
      hasChangedThreadClass: false,
    });
  });
});

describe("an engine with PERDURE_DEBUG=1", () => {
  let report;
  beforeAll(async () => {
    report = await runFixture("inspect-engine.js", { env: { PERDURE_DEBUG: "1" } });
  });

  it("has workflow stack traces that map to the lines of the package's files", () => {
    const frames = [...report.workflowStackTrace.matchAll(/(dist\/workflows\/[\w/-]+\.js):(\d+):\d+/g)];
    const sourceLines = frames.map(([, path, line]) => readFileSync(path, "utf8").split("\n")[Number(line) - 1]);
    expect(sourceLines, report.workflowStackTrace).toContainEqual(expect.stringContaining("condition("));
  });

  it("logs the SDK's warning for a failed run", () => {
    expect(report.stderr).toMatch(/\[WARN\] Workflow failed \{.*perdureRun/s);
  });

  it("uses the SDK's own worker, whose thread has the default heap limits", () => {
    expect(report.youngGenerationLimitsMb).toEqual([POLL_PROXY_LIMIT_MB, expect.any(Number)]);
    expect(report.youngGenerationLimitsMb).not.toContain(12);
  });
});
