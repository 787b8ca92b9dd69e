// Bundles the console's UI into one HTML document, with a content security policy that allows its code by hash.
import { createHash } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import type { UiBundle } from "../console/serve-ui.js";

async function bundleEntryPoint(entryPoint: string): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [fileURLToPath(new URL(`../console/ui/${entryPoint}`, import.meta.url))],
    bundle: true,
    minify: true,
    format: "esm",
    target: ["chrome123", "firefox120", "safari17.5"],
    write: false,
  });
  return outputFiles.map((file) => file.text).join("");
}

const toCspHash = (code: string): string => `'sha256-${createHash("sha256").update(code).digest("base64")}'`;

const [script, style] = await Promise.all([bundleEntryPoint("main.tsx"), bundleEntryPoint("styles/index.css")]);

const icon = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#0b7a55"/><path d="M11 24V9h6.5a4.5 4.5 0 010 9H11" fill="none" stroke="#fff" stroke-width="3" stroke-linecap="round" stroke-linejoin="round"/></svg>`;

const uiBundle: UiBundle = {
  html: `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1, viewport-fit=cover">
<title>Perdure</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(icon)}">
<style>${style}</style>
<body>
<noscript>The console needs JavaScript.</noscript>
<script type="module">${script}</script>`,
  contentSecurityPolicy: [
    "default-src 'none'",
    `script-src ${toCspHash(script)}`,
    `style-src ${toCspHash(style)}`,
    "img-src data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join("; "),
};

const outputDirectory = new URL("../dist/console/", import.meta.url);
await mkdir(outputDirectory, { recursive: true });
await writeFile(new URL("ui.json", outputDirectory), JSON.stringify(uiBundle));
