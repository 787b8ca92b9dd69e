// Runs on a pool thread.
import type { ToolContext } from "../../agent/context.js";
import { type AnyTool, getThreadTools } from "../../agent/tool.js";
import {
  getErrorMessage,
  getErrorName,
  getToolErrorKind,
  LeaseExpiredError,
  RetryableError,
  SafepointError,
} from "../../protocol/errors.js";
// biome-ignore lint/style/noRestrictedImports: this override imports nothing of the worker
import { extendFetchTimeouts } from "../../worker/overrides/fetch-timeouts.js";
import { withHookTimeout } from "../hook-timeout.js";
import { LeaseClock } from "./lease-clock.js";
import { type BodyOutcome, callBody, toProgress } from "./result.js";
import { claimTask, isCancelled, type ThreadMessage, type ThreadTask } from "./thread-pool.js";

let typeScriptLoaders: Promise<unknown> | undefined;

export default async function runOnThread(task: ThreadTask): Promise<BodyOutcome> {
  try {
    const { input, run } = await loadTool(task);
    const args = await input.parseAsync(task.args);
    if (!claimTask(task.shared)) return "threadPoolBusy";
    if (task.lease && !new LeaseClock(task.lease).mayStart) return "noLease";
    task.port.postMessage("started" satisfies ThreadMessage);
    return await callBody(() => extendFetchTimeouts(task.timeout, () => run(args, createToolContext(task))));
  } catch (error) {
    return {
      error: { name: getErrorName(error), message: getErrorMessage(error), perdureIntent: getToolErrorKind(error) },
    };
  } finally {
    task.port.close();
  }
}

async function loadTool({ module, name }: ThreadTask): Promise<AnyTool["options"]> {
  try {
    if (/\.[cm]?tsx?($|\?)/.test(module)) {
      typeScriptLoaders ??= Promise.all([import("tsx/esm/api"), import("tsx/cjs/api")]).then((loaders) =>
        loaders.map((tsx) => tsx.register()),
      );
      await typeScriptLoaders;
    }
    await withHookTimeout("The import", import(module));
  } catch (error) {
    throw new RetryableError(`The module of thread tool "${name}" did not load: ${getErrorMessage(error)}`);
  }
  const tool = getThreadTools().get(`${module}#${name}`);
  if (tool) return tool;
  throw new RetryableError(
    `Loading ${module} did not declare tool "${name}". Declare a thread tool at the top level of its module.`,
  );
}

function createToolContext({ ctx, shared, port, name, lease }: ThreadTask): ToolContext {
  const leaseClock = lease && new LeaseClock(lease);
  const controller = new AbortController();
  port.on("message", () => controller.abort());
  const context = {
    ...ctx,
    signal: controller.signal,
    safepoint() {
      if (isCancelled(shared)) throw new SafepointError();
      if (leaseClock?.isExpired) throw new LeaseExpiredError();
    },
    progress: (data: unknown) => port.postMessage({ progress: toProgress(data) } satisfies ThreadMessage),
  };
  // Not enumerable, so that `ctx` can still be spread or logged.
  return Object.defineProperty(context as ToolContext, "deps", {
    get() {
      throw new Error(
        `Tool "${name}" runs on a thread, which \`deps\` cannot reach. Import what it needs in its module.`,
      );
    },
  });
}
