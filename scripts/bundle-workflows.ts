// Bundles the workflows at build time, so that workers start without running webpack.
import { writeFile } from "node:fs/promises";

// The compiled module, because it bundles the compiled workflows that are next to it.
const moduleUrl = new URL("../dist/worker/overrides/workflow-bundle.js", import.meta.url);
const bundler: typeof import("../worker/overrides/workflow-bundle.js") = await import(moduleUrl.href);

await writeFile(bundler.PREBUILT_BUNDLE_PATH, await bundler.buildOptimizedBundle());
