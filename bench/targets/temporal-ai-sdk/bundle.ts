import { writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import type { LanguageModelV4 } from "@ai-sdk/provider";
import { AiSdkPlugin } from "@temporalio/ai-sdk";
import { type BundleOptions, bundleWorkflowCode, DefaultLogger } from "@temporalio/worker";
import { createModel } from "../../workload/model.js";

export const workflowsPath: string = fileURLToPath(new URL("workflows.js", import.meta.url));

// `ai` has dynamic imports, and the workflow sandbox cannot load the chunks that webpack would make of them.
export const webpackConfigHook: BundleOptions["webpackConfigHook"] = (config) => ({
  ...config,
  output: { ...config.output, publicPath: "", asyncChunks: false },
});

export function createPlugin(model: LanguageModelV4): AiSdkPlugin {
  const throwUnsupported = (): never => {
    throw new Error("The benchmark has only a language model.");
  };
  return new AiSdkPlugin({
    modelProvider: {
      specificationVersion: "v4",
      languageModel: () => model,
      embeddingModel: throwUnsupported,
      imageModel: throwUnsupported,
    },
  });
}

/** Bundles ahead of time, as Temporal advises for production. */
export async function writeBundle(path: string): Promise<void> {
  const plugins = [createPlugin(await createModel(undefined))];
  const logger = new DefaultLogger("ERROR");
  const { code } = await bundleWorkflowCode({ workflowsPath, webpackConfigHook, plugins, logger });
  await writeFile(path, code);
}
