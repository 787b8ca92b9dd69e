// Installs the package as users do, from its tarball and from git, outside the checkout, and runs an agent with it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { checkNextRoute, createNextApp } from "./check-next.js";

const appSource = `
import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

const add = tool({
  name: "add",
  description: "Add two numbers.",
  input: z.object({ a: z.number(), b: z.number() }),
  effect: "read",
  run: ({ a, b }): string => \`sum=\${a + b}\`,
});

export const clerk = agent({
  name: "clerk",
  model: scriptedModel([{ calls: [{ name: "add", args: { a: 19, b: 23 } }] }, { text: "Added." }]),
  tools: [add],
});
`;

const listNativeModulesSource = `
await import("perdure");
await import("perdure/client");
console.log(process.report.getReport().sharedObjects.filter((path) => path.endsWith(".node")).join());
`;

const INSTALL_ARGS = ["install", "--no-audit", "--no-fund", "--prefer-offline"];

const tempDirectory = mkdtempSync(join(tmpdir(), "perdure-package-"));
const getBinPath = (name: string): string => resolve("node_modules/.bin", name);

function runCommand(cwd: string, executable: string, ...args: string[]): string {
  try {
    return execFileSync(executable, args, { cwd, encoding: "utf8", stdio: "pipe", timeout: 600_000 });
  } catch (error) {
    const { stdout, stderr } = error as { stdout?: string; stderr?: string };
    throw new Error(`\`${executable} ${args.join(" ")}\` failed in ${cwd}:\n${stdout}${stderr}`);
  }
}

function installAndRun(type: "module" | "commonjs", source: string): string {
  const projectDirectory = join(tempDirectory, type);
  mkdirSync(projectDirectory);
  writeFileSync(join(projectDirectory, "package.json"), JSON.stringify({ name: "shop", private: true, type }));
  writeFileSync(join(projectDirectory, "app.ts"), appSource);
  runCommand(projectDirectory, "npm", ...INSTALL_ARGS, source, "zod");
  assert.match(runCommand(projectDirectory, "npx", "perdure", "run", "app.ts", "Add 19 and 23."), /Added\./);
  assert.match(runCommand(projectDirectory, "npx", "perdure", "export"), /sum=42/);
  return projectDirectory;
}

function runCheck<T>(title: string, check: () => T): T {
  const result = check();
  console.log(`ok: ${title}`);
  return result;
}

try {
  runCommand(".", "npm", "pack", "--pack-destination", tempDirectory);
  const tarball = join(tempDirectory, readdirSync(tempDirectory)[0] ?? "");
  runCheck("publint", () => runCommand(".", getBinPath("publint"), "run", "--strict", tarball));
  runCheck("attw", () => runCommand(".", getBinPath("attw"), "--profile", "esm-only", tarball));

  const projectDirectory = runCheck("the tarball runs an agent from a .ts file", () =>
    installAndRun("module", tarball),
  );
  runCheck("its types compile in that project", () =>
    runCommand(
      projectDirectory,
      getBinPath("tsc"),
      "--noEmit",
      "--strict",
      "--skipLibCheck",
      "--module",
      "nodenext",
      "app.ts",
    ),
  );
  runCheck("every entry point loads without the development dependencies", () => {
    for (const entry of ["", "/client", "/workflow", "/console", "/testing"])
      runCommand(projectDirectory, process.execPath, "--input-type=module", "--eval", `import "perdure${entry}"`);
  });
  runCheck("perdure and perdure/client load no native module", () =>
    assert.equal(
      runCommand(projectDirectory, process.execPath, "--input-type=module", "--eval", listNativeModulesSource).trim(),
      "",
    ),
  );
  process.env.NEXT_TELEMETRY_DISABLED = "1";
  runCommand(projectDirectory, "npm", ...INSTALL_ARGS, "next", "react", "react-dom");
  const appDirectory = createNextApp(projectDirectory);
  for (const bundler of ["turbopack", "webpack"]) {
    runCommand(projectDirectory, "npx", "next", "build", appDirectory, `--${bundler}`);
    await checkNextRoute(projectDirectory);
    console.log(`ok: a Next.js route built with ${bundler} imports an agent and starts a run`);
  }
  runCheck("the last commit, from git, runs an agent in a CommonJS project", () =>
    installAndRun("commonjs", `git+${pathToFileURL(resolve("."))}`),
  );
} finally {
  rmSync(tempDirectory, { recursive: true, force: true });
}
