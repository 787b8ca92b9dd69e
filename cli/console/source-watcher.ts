import { statSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type BuildFailure, build } from "esbuild";

const POLL_INTERVAL_MS = 200;

/** Watches the app module and the local files that it imports, but not data files that the app reads or writes. */
export class SourceWatcher {
  private readonly modifiedTimes = new Map<string, number | undefined>();
  /** After a build error the import graph is incomplete, so the fix may be in a file that is not watched. */
  private hasBuildError = false;

  constructor(private readonly entryPath: string) {}

  /** Records each source file's modification time. Resolves with the app's export names. */
  async scan(): Promise<string[]> {
    const { files, exports, hasBuildError } = await analyzeImports(this.entryPath);
    if (!hasBuildError) this.modifiedTimes.clear();
    for (const file of [...this.modifiedTimes.keys(), this.entryPath, ...files])
      this.modifiedTimes.set(resolve(file), getModifiedTime(file));
    this.hasBuildError = hasBuildError;
    return exports;
  }

  /**
   * Resolves with the next changed file, or `undefined` once `stopSignal` aborts. Polls, because that works with every
   * editor's save strategy and on every file system.
   */
  async waitForChange(stopSignal: AbortSignal): Promise<string | undefined> {
    while (!stopSignal.aborted) {
      for (const [file, modifiedTime] of this.modifiedTimes) if (getModifiedTime(file) !== modifiedTime) return file;
      if (this.hasBuildError && !(await analyzeImports(this.entryPath)).hasBuildError) return this.entryPath;
      await sleep(this.hasBuildError ? 5 * POLL_INTERVAL_MS : POLL_INTERVAL_MS);
    }
    return undefined;
  }
}

const getModifiedTime = (file: string): number | undefined => statSync(file, { throwIfNoEntry: false })?.mtimeMs;

async function analyzeImports(
  entryPath: string,
): Promise<{ files: string[]; exports: string[]; hasBuildError: boolean }> {
  try {
    const { metafile } = await build({
      entryPoints: [resolve(entryPath)],
      bundle: true,
      packages: "external",
      platform: "node",
      format: "esm",
      metafile: true,
      write: false,
      logLevel: "silent",
    });
    const exports = Object.values(metafile.outputs).flatMap((output) => output.exports);
    return { files: Object.keys(metafile.inputs), exports, hasBuildError: false };
  } catch (error) {
    // The worker reports the error when it loads the app.
    const files = (error as BuildFailure).errors.flatMap(({ location }) => location?.file ?? []);
    return { files, exports: [], hasBuildError: true };
  }
}
