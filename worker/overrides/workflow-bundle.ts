import { fileURLToPath } from "node:url";
import { bundleWorkflowCode, DefaultLogger, type WorkflowBundleOption } from "@temporalio/worker";
import { isDebugMode } from "./debug-mode.js";

const resolvePath = (relativePath: string): string => fileURLToPath(new URL(relativePath, import.meta.url));

export const PREBUILT_BUNDLE_PATH = resolvePath("../../workflow-bundle.js");

/** Returns the prebuilt bundle or, in debug mode, builds one that has stack traces and a source map. */
export async function getWorkflowBundle(): Promise<WorkflowBundleOption> {
  return isDebugMode() ? { code: await bundleWorkflows([]) } : { codePath: PREBUILT_BUNDLE_PATH };
}

/** Builds the code for `PREBUILT_BUNDLE_PATH`. The SDK requires a source map; with no stack traces an empty one suffices. */
export async function buildOptimizedBundle(): Promise<string> {
  const code = await bundleWorkflows([resolvePath("./disable-stack-traces.js")]);
  const emptySourceMap = { version: 3, file: "workflow-bundle.js", sources: [], names: [], mappings: "" };
  const codeWithoutSourceMap = code.slice(0, code.lastIndexOf("//# sourceMappingURL="));
  return `${codeWithoutSourceMap}//# sourceMappingURL=data:application/json;base64,${btoa(JSON.stringify(emptySourceMap))}`;
}

async function bundleWorkflows(extraPreloadModules: string[]): Promise<string> {
  const workflowsPath = resolvePath("../../workflows/index.js");
  const { code } = await bundleWorkflowCode({
    workflowsPath,
    // Preloaded modules are evaluated once and shared by all executions, so none may have mutable module-level state.
    preloadModules: [workflowsPath, ...extraPreloadModules],
    logger: new DefaultLogger("WARN"),
  });
  return code;
}
