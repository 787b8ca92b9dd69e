import { execFileSync } from "node:child_process";
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import envPaths from "env-paths";
import which from "which";

export const cacheDirectory: string = join(envPaths("perdure", { suffix: "" }).cache, "bench");

export function findConda(): string | undefined {
  return ["micromamba", "mamba", "conda"].find((name) => which.sync(name, { nothrow: true }));
}

/** Installs a conda-forge package at `prefix`, unless already installed, and returns its bin directory. */
export function installCondaPackage(spec: string, prefix: string): string {
  // Written last, so that an interrupted install is not treated as complete.
  const markerFile = join(prefix, ".installed");
  if (!existsSync(markerFile)) {
    const conda = findConda();
    if (!conda) throw new Error(`Cannot install ${spec} from conda-forge: put micromamba, mamba or conda on PATH.`);
    console.error(`Installing ${spec} from conda-forge`);
    rmSync(prefix, { recursive: true, force: true });
    const args = ["create", "--quiet", "--yes", "--prefix", prefix, "--override-channels", "-c", "conda-forge", spec];
    execFileSync(conda, args, { stdio: ["ignore", "ignore", "inherit"] });
    writeFileSync(markerFile, spec);
  }
  return join(prefix, "bin");
}
