import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export function installPeers(directory: string): void {
  const lockfile = readFileSync(join(directory, "package-lock.json"), "utf8");
  const markerFile = join(directory, "node_modules", ".installed-lock");
  if (!existsSync(markerFile) || readFileSync(markerFile, "utf8") !== lockfile) {
    console.error("Installing the peers");
    execFileSync("npm", ["ci", "--no-audit", "--no-fund"], {
      cwd: directory,
      stdio: ["ignore", "ignore", "inherit"],
    });
    writeFileSync(markerFile, lockfile);
  }
  linkEngine(directory);
}

/** A `file:..` dependency would copy the engine's dependency list into this lockfile, where it would go stale. */
export function linkEngine(directory: string): void {
  const link = join(directory, "node_modules", "perdure");
  mkdirSync(dirname(link), { recursive: true });
  if (!existsSync(link)) symlinkSync(join("..", ".."), link, "dir");
}

/** The targets run as plain JavaScript, because a TypeScript loader would count towards their memory and start-up. */
export function compileBenchmarks(directory: string): void {
  rmSync(join(directory, "dist"), { recursive: true, force: true });
  const tsc = join(directory, "..", "node_modules", ".bin", "tsc");
  execFileSync(tsc, ["-p", directory, "--noEmit", "false", "--noCheck"], { stdio: "inherit" });
}
