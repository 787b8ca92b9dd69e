import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, readdir, realpath, rename, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import type { ConnectionPlugin } from "@temporalio/client";
import envPaths from "env-paths";
import which from "which";
import { getErrorMessage, PerdureError } from "../../protocol/errors.js";
import { getChannelArgs } from "../../store/channel-args.js";
import { withLock } from "./lock.js";

const findExecutable = (name: string): string | undefined => which.sync(name, { nothrow: true }) ?? undefined;

/** Returns the path of the `temporal` executable. If none is found, installs one into the user's cache directory. */
export async function findTemporal(): Promise<string> {
  const configuredPath = process.env.TEMPORAL_CLI_PATH;
  const foundPath = findExecutable(configuredPath || "temporal");
  if (foundPath) return resolve(foundPath);
  if (configuredPath)
    throw new PerdureError(
      "invalid",
      `TEMPORAL_CLI_PATH is ${configuredPath}, which is not an executable. Fix or unset it.`,
    );

  const cacheDirectory = envPaths("perdure", { suffix: "" }).cache;
  const cachedPath = join(cacheDirectory, "temporal");
  if (existsSync(cachedPath)) return cachedPath;
  await mkdir(cacheDirectory, { recursive: true });
  await withLock(join(cacheDirectory, "install.lock"), async () => {
    if (!existsSync(cachedPath)) await installTemporal(cachedPath);
  });
  return cachedPath;
}

/** The executable is renamed to `targetPath` last, so an interrupted install never appears complete. */
async function installTemporal(targetPath: string): Promise<void> {
  const stagingDirectory = `${targetPath}.partial`;
  const conda = findExecutable("micromamba") ?? findExecutable("mamba") ?? findExecutable("conda");
  console.error(`Installing the Temporal server from ${conda ? "conda-forge" : "Temporal"} into ${targetPath} (once)…`);
  try {
    await rm(stagingDirectory, { recursive: true, force: true });
    await rename(
      await (conda ? installFromCondaForge(conda, stagingDirectory) : downloadFromTemporal(stagingDirectory)),
      targetPath,
    );
    console.error("Installed the Temporal server.");
  } catch (error) {
    const fix = "Install the Temporal CLI (https://docs.temporal.io/cli) and put it on PATH, or set TEMPORAL_CLI_PATH.";
    throw new PerdureError(
      "unavailable",
      `Cannot install the Temporal server: ${getErrorMessage(error).trim()}\n${fix}`,
    );
  } finally {
    await rm(stagingDirectory, { recursive: true, force: true });
  }
}

async function installFromCondaForge(conda: string, prefixDirectory: string): Promise<string> {
  const packageArgs = ["--override-channels", "--channel", "conda-forge", "temporalio-cli"];
  await promisify(execFile)(conda, ["create", "--quiet", "--yes", "--prefix", prefixDirectory, ...packageArgs]);
  return realpath(join(prefixDirectory, "bin", "temporal"));
}

/** The SDK has no download-only API, so this starts a server and stops it again. */
async function downloadFromTemporal(downloadDir: string): Promise<string> {
  await mkdir(downloadDir);
  const { TestWorkflowEnvironment } = await import("@temporalio/testing");
  const bypassProxy: ConnectionPlugin = {
    name: "perdure.bypassProxy",
    configureConnection: (options) => ({ ...options, channelArgs: getChannelArgs(options.address ?? "") }),
  };
  const environment = await TestWorkflowEnvironment.createLocal({
    server: { executable: { type: "cached-download", downloadDir }, startupTimeout: "60s" },
    plugins: [bypassProxy],
  });
  await environment.teardown();
  const [name = ""] = await readdir(downloadDir);
  return join(downloadDir, name);
}
