import { TestWorkflowEnvironment } from "@temporalio/testing";
import { DefaultLogger, Runtime } from "@temporalio/worker";
import { findTemporal } from "../../dist/worker/embedded/binary.js";
import { tuningFlags } from "../../dist/worker/overrides/server-tuning.js";

/** Starts one Temporal server for the whole suite. Each test engine uses a separate task queue on it. */
export default async function startSharedServer(project) {
  // Only the root project, which has no name, starts the server.
  if (project.name) return;
  process.env.TEMPORAL_VERSION_CHECK_DISABLED = "1";
  Runtime.install({ logger: new DefaultLogger("ERROR"), shutdownSignals: [] });
  const executable = { type: "existing-path", path: await findTemporal() } as const;
  const extraArgs = [...tuningFlags, "--dynamic-config-value", "frontend.WorkflowPauseEnabled=true"];
  const startServer = () =>
    TestWorkflowEnvironment.createLocal({
      server: { executable, extraArgs, log: { format: "pretty", level: "never" } },
    });
  // The SDK's startup timeout is 5 s, which a cold disk cache or a loaded machine can exceed, so retry twice.
  const server = await startServer().catch(startServer).catch(startServer);
  project.provide("address", server.address);
  return () => server.teardown();
}
