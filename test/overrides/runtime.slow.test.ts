import { describe, expect, it } from "vitest";
import { runFixture } from "./support.js";

describe("an application's own Temporal runtime", () => {
  it("can be installed after an engine has started, and logs only the application's workflows", async () => {
    const { failedWorkflowTypes } = await runFixture("application-runtime.js", { args: ["after"] });
    expect(failedWorkflowTypes).toEqual(["callSinkThenWait"]);
  });

  it("is shared by an engine that starts later", async () => {
    const { failedWorkflowTypes } = await runFixture("application-runtime.js", { args: ["before"] });
    expect(failedWorkflowTypes).toEqual(["perdureRun", "callSinkThenWait"]);
  });
});
