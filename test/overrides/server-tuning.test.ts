import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { msToTs } from "@temporalio/common";
import proto from "@temporalio/proto";
import { TestWorkflowEnvironment } from "@temporalio/testing";
import { DefaultLogger, Runtime } from "@temporalio/worker";
import getPort from "get-port";
import { afterAll, describe, expect, it } from "vitest";
import { findTemporal } from "../../dist/worker/embedded/binary.js";
import { dynamicConfig, tuningFlags } from "../../dist/worker/overrides/server-tuning.js";
import { createTempDirectory } from "../production/support.js";

Runtime.install({ logger: new DefaultLogger("ERROR"), shutdownSignals: [] });
const executablePath = await findTemporal();
const dbFilename = join(createTempDirectory(), "temporal.db");
const httpPort = await getPort({ host: "127.0.0.1" });
const server = await TestWorkflowEnvironment.createLocal({
  server: {
    executable: { type: "existing-path", path: executablePath },
    extraArgs: [...tuningFlags, "--http-port", `${httpPort}`],
    dbFilename,
    log: { format: "pretty", level: "never" },
    startupTimeout: "60s",
  },
});
afterAll(() => server.teardown());

const namespace = "default";
const { workflowService, operatorService } = server.connection;

describe("the tuned server", () => {
  it("knows every dynamic config key, although it would ignore an unknown one silently", () => {
    const executable = readFileSync(executablePath);
    expect(Object.keys(dynamicConfig).filter((key) => !executable.includes(key))).toEqual([]);
  });

  it("starts workflows and activities eagerly", async () => {
    const taskQueue = { name: randomUUID() };
    const { eagerWorkflowTask } = await workflowService.startWorkflowExecution({
      namespace,
      taskQueue,
      workflowId: randomUUID(),
      workflowType: { name: "example" },
      requestId: randomUUID(),
      requestEagerExecution: true,
    });
    const command = {
      commandType: proto.temporal.api.enums.v1.CommandType.COMMAND_TYPE_SCHEDULE_ACTIVITY_TASK,
      scheduleActivityTaskCommandAttributes: {
        activityId: "1",
        activityType: { name: "example" },
        taskQueue,
        startToCloseTimeout: msToTs("1 minute"),
        requestEagerExecution: true,
      },
    };
    const { activityTasks } = await workflowService.respondWorkflowTaskCompleted({
      namespace,
      taskToken: eagerWorkflowTask!.taskToken,
      commands: [command],
    });
    expect(activityTasks).toHaveLength(1);
  });

  it("rejects requests to its HTTP API", async () => {
    expect((await fetch(`http://127.0.0.1:${httpPort}/api/v1/namespaces`)).status).toBe(403);
  });

  it("uses SQLite's write-ahead log", () => {
    expect(existsSync(`${dbFilename}-wal`)).toBe(true);
  });

  it("has Perdure's search attributes", async () => {
    const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
    expect(Object.keys(customAttributes)).toEqual(
      expect.arrayContaining(["PerdureAgent", "PerdureStatus", "PerdureAsking", "PerdureSchedule"]),
    );
  });
});
