import { writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { requireFromPerdure, workerSdk } from "./sdk.js";

export async function writeBundle(path: string): Promise<void> {
  const workflowsPath = fileURLToPath(new URL("workflows.js", import.meta.url));
  // Resolves this directory's imports to Perdure's version of the SDK.
  const rule = {
    include: import.meta.dirname,
    resolve: { modules: requireFromPerdure.resolve.paths("@temporalio/workflow") ?? [] },
  };
  const { code } = await workerSdk.bundleWorkflowCode({
    workflowsPath,
    preloadModules: [workflowsPath],
    webpackConfigHook: (config) => ({
      ...config,
      module: { ...config.module, rules: [rule, ...(config.module?.rules ?? [])] },
    }),
    logger: new workerSdk.DefaultLogger("ERROR"),
  });
  await writeFile(path, code);
}
