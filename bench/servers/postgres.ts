import { execFile, execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chmodSync, chownSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import getPort from "get-port";
import { cacheDirectory, installCondaPackage } from "../setup/conda.js";
import { type Server, spawnChild, waitUntilReady } from "./process.js";

/** Starts a new cluster in `directory`, with PostgreSQL's default settings: every commit is flushed to disk. */
export async function startPostgres(directory: string): Promise<Server> {
  // PostgreSQL refuses to run as root, and `nobody` cannot read root's cache, so root installs it beside the data.
  const owner = process.getuid?.() === 0 ? { uid: getNobodyId("-u"), gid: getNobodyId("-g") } : undefined;
  const binDirectory = installCondaPackage(
    "postgresql=18",
    join(owner ? dirname(directory) : cacheDirectory, "postgresql-18"),
  );
  const password = randomUUID();
  const passwordFile = join(directory, "password");
  writeFileSync(passwordFile, password);
  if (owner) {
    chmodSync(dirname(directory), 0o711);
    for (const path of [passwordFile, directory]) chownSync(path, owner.uid, owner.gid);
  }

  const options = { cwd: directory, ...owner };
  const accountFlags = ["-U", "bench", "--auth", "scram-sha-256", "--pwfile", passwordFile];
  const init = spawnChild(
    join(binDirectory, "initdb"),
    ["-D", "data", "-E", "UTF8", "--no-locale", ...accountFlags],
    options,
  );
  if ((await init.exited) !== 0) throw new Error(`initdb failed:\n${init.getOutput()}`);

  const port = `${await getPort({ host: "127.0.0.1" })}`;
  const server = spawnChild(
    join(binDirectory, "postgres"),
    ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""],
    options,
  );
  await waitUntilReady(server, () =>
    promisify(execFile)(join(binDirectory, "pg_isready"), ["-h", "127.0.0.1", "-p", port]),
  );
  return {
    address: `postgresql://bench:${password}@127.0.0.1:${port}/bench`,
    pid: server.process.pid,
    stop: () => server.stop("SIGINT"),
  };
}

function getNobodyId(flag: "-u" | "-g"): number {
  return Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
}
