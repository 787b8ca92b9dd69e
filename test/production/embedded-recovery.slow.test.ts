import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { joinServer } from "../../dist/worker/embedded/server.js";
import { createTempDirectory, spawnProcess, waitUntil } from "./support.js";

const readServerState = (dataDir: string) => JSON.parse(readFileSync(join(dataDir, "server.json"), "utf8"));

describe.concurrent("the embedded server", () => {
  it("recreates its database when it was killed while creating it", async () => {
    const dataDir = createTempDirectory();
    const clientProcess = spawnProcess("embedded-server-client.js", [dataDir]);
    await waitUntil(
      () => expect(existsSync(join(dataDir, "temporal.db")) && readServerState(dataDir).pid).toBeTruthy(),
      2,
    );
    process.kill(readServerState(dataDir).pid, "SIGKILL");
    clientProcess.child.kill("SIGKILL");
    await clientProcess.exited;
    const server = await joinServer(dataDir, "default");
    expect(readServerState(dataDir).ready).toBe(true);
    await server.leave();
  });

  it("moves to another port when its previous one is in use", async () => {
    const dataDir = createTempDirectory();
    const first = await joinServer(dataDir, "default");
    await first.leave();
    const portBlocker = createServer().listen(readServerState(dataDir).port, "127.0.0.1");
    const second = await joinServer(dataDir, "default");
    await second.leave();
    portBlocker.close();
    expect(second.address).not.toBe(first.address);
  });

  it("reports why it cannot start, and does not modify a corrupt database", async () => {
    const dataDir = createTempDirectory();
    const corruptContent = "not a database".repeat(100);
    writeFileSync(join(dataDir, "temporal.db"), corruptContent);
    await expect(joinServer(dataDir, "default")).rejects.toThrow(/stopped while starting .*not a database/s);
    expect(readFileSync(join(dataDir, "temporal.db"), "utf8")).toBe(corruptContent);
  });

  it("stops when its only client process is killed and its dataDir is deleted", async () => {
    const dataDir = createTempDirectory();
    const clientProcess = spawnProcess("embedded-server-client.js", [dataDir]);
    const address = await clientProcess.firstLine();
    clientProcess.child.kill("SIGKILL");
    await clientProcess.exited;
    rmSync(dataDir, { recursive: true, maxRetries: 3 });
    const getConnectErrorCode = () => fetch(`http://${address}`).catch((error) => error.cause.code);
    await waitUntil(async () => expect(await getConnectErrorCode()).toBe("ECONNREFUSED"));
  });
});

describe.concurrent("the temporal executable", () => {
  /** Creates an environment whose PATH holds only a mock micromamba, which runs `script` with $prefix set. */
  function createMockCondaEnvironment(script: string) {
    const home = createTempDirectory();
    mkdirSync(join(home, "bin"));
    const header = `#!/bin/sh\nPATH=/usr/bin:/bin\nprefix="$5"\necho "$*" >> "${home}/installs"\n`;
    writeFileSync(join(home, "bin", "micromamba"), header + script, { mode: 0o755 });
    const env = { HOME: home, XDG_CACHE_HOME: home, PATH: join(home, "bin"), TEMPORAL_CLI_PATH: "" };
    return { env, readInstallLog: () => readFileSync(join(home, "installs"), "utf8").trim().split("\n") };
  }

  it("is installed once, with progress shown, when several processes need it concurrently", async () => {
    const { env, readInstallLog } = createMockCondaEnvironment(
      'mkdir -p "$prefix/bin"; sleep 1; echo complete > "$prefix/bin/temporal"',
    );
    const lookups = [1, 2, 3].map(() => spawnProcess("find-temporal.js", [], env));
    for (const lookup of lookups) expect(readFileSync(await lookup.firstLine(), "utf8")).toBe("complete\n");
    expect(readInstallLog()).toEqual([expect.stringContaining("conda-forge temporalio-cli")]);
    expect(lookups.map(({ stderr }) => stderr).join("")).toMatch(/Installing the Temporal server/);
  });

  it("is installed again after a failed install", async () => {
    const { env, readInstallLog } = createMockCondaEnvironment(
      'mkdir -p "$prefix/bin"; touch "$prefix/bin/temporal"; exit 1',
    );
    for (const _ of ["first", "second"])
      expect(await spawnProcess("find-temporal.js", [], env).firstLine()).toMatch(
        /^Cannot install the Temporal server/,
      );
    expect(readInstallLog()).toHaveLength(2);
  });

  it("is not searched for elsewhere when TEMPORAL_CLI_PATH is invalid", async () => {
    const lookup = spawnProcess("find-temporal.js", [], { TEMPORAL_CLI_PATH: join(createTempDirectory(), "missing") });
    expect(await lookup.firstLine()).toMatch(/^TEMPORAL_CLI_PATH is .*missing, which is not an executable/);
  });
});
