import { Worker } from "@temporalio/worker";
import { expediteHeartbeats } from "../../activities/heartbeat.js";
import { withThreadArguments } from "./thread-arguments.js";
import { limitProcessHeapGrowth, withThreadHeapLimits } from "./v8-heap-flags.js";

type CreateWorkflowCreator = (typeof Worker)["createWorkflowCreator"];
type Workflow = Awaited<ReturnType<Awaited<ReturnType<CreateWorkflowCreator>>["createWorkflow"]>>;

/** The SDK's worker, with smaller heaps and without the per-activation costs that only user-written workflows need. */
export class OptimizedWorker extends Worker {
  protected static override createWorkflowCreator: CreateWorkflowCreator = async (bundle, options, logger) => {
    // Deadlock detection starts a watchdog thread for every call into a workflow, about ten times a turn.
    const withoutTimeout = { ...options, isolateExecutionTimeoutMs: undefined as never };
    const creator = await withThreadHeapLimits(() =>
      withThreadEntry(() => super.createWorkflowCreator(bundle, withoutTimeout, logger)),
    );
    limitProcessHeapGrowth();
    return {
      createWorkflow: async (workflowOptions) => deferSinkCalls(await creator.createWorkflow(workflowOptions)),
      destroy: () => creator.destroy(),
    };
  };
}

/** Starts the workflow thread at workflow-thread.cts, which receives the path of the SDK's entry point. */
const withThreadEntry = <T>(createThreads: () => T): T =>
  withThreadArguments(
    (filename, options) => [new URL("workflow-thread.cjs", import.meta.url), { ...options, workerData: filename }],
    createThreads,
  );

/**
 * Fetches sink calls only after an activation that closes the workflow or fails. Each fetch is a round trip to the
 * workflow thread, and Perdure's workflows call sinks only as they close.
 */
function deferSinkCalls(workflow: Workflow): Workflow {
  let isClosing = false;
  return {
    async activate(activation) {
      const completion = await workflow.activate(activation);
      if (activation.runId && completion.successful?.commands?.some((command) => command.requestCancelActivity))
        expediteHeartbeats(activation.runId);
      const lastCommand = completion.successful?.commands?.at(-1);
      const closeCommand =
        lastCommand?.completeWorkflowExecution ??
        lastCommand?.failWorkflowExecution ??
        lastCommand?.cancelWorkflowExecution;
      isClosing = Boolean(closeCommand ?? completion.failed);
      return completion;
    },
    getAndResetSinkCalls: async () => (isClosing ? workflow.getAndResetSinkCalls() : []),
    dispose: () => workflow.dispose(),
  };
}
