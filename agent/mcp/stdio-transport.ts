// The MCP client's own stdio transport leaves the server in the worker's process group, where Ctrl-C kills it in mid-call.
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { type JSONRPCMessage, serializeMessage, type Transport } from "@modelcontextprotocol/client";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import { spawn } from "cross-spawn";
import { isObject } from "../../protocol/content.js";
import { parseJson } from "../../protocol/json.js";
import { withTimeout } from "../../protocol/timeout.js";
import type { StdioAddress } from "../mcp.js";
import { NotDeliveredError } from "./errors.js";

/** Windows has no process groups, and ends a child that is not detached with its parent. */
const HAS_PROCESS_GROUPS = process.platform !== "win32";
const EXIT_TIMEOUT_MS = 2000;

/** Its stdin ends when the worker exits, even by SIGKILL. The server then has 5 s before SIGTERM, and 5 s before SIGKILL. */
const REAPER_SCRIPT = `read -r _
for signal in 0 0 0 0 0 TERM 0 0 0 0 KILL; do kill -s $signal -- "-$1" || exit; sleep 1; done`;

/** Runs a server in its own process group, which includes what a launcher such as `npx` starts. */
export class StdioTransport implements Transport {
  onclose?: Transport["onclose"];
  onmessage?: Transport["onmessage"];
  private child?: ChildProcess;
  private reaper?: ChildProcess;
  private closed: Promise<unknown> = Promise.resolve();
  private stopped?: Promise<void>;

  constructor(private readonly address: StdioAddress) {}

  /** How the process ended, if it has. */
  get exitStatus(): string | undefined {
    const { exitCode, signalCode } = this.child ?? {};
    if (signalCode) return `signal ${signalCode}`;
    return typeof exitCode === "number" ? `code ${exitCode}` : undefined;
  }

  async start(): Promise<void> {
    const { command, args = [], env, cwd } = this.address;
    const child = spawn(command, args, {
      env: { ...getDefaultEnvironment(), ...env },
      cwd,
      stdio: ["pipe", "pipe", "inherit"],
      detached: HAS_PROCESS_GROUPS,
      windowsHide: true,
    });
    this.child = child;
    if (child.pid && HAS_PROCESS_GROUPS) {
      const reaperArgs = ["-c", REAPER_SCRIPT, "perdure-mcp-reaper", String(child.pid)];
      this.reaper = spawn("/bin/sh", reaperArgs, { detached: true, stdio: ["pipe", "ignore", "ignore"] });
      // An image may have no shell.
      this.reaper.on("error", () => {});
    }
    this.closed = new Promise((resolve) => child.once("close", resolve)).then(() => this.onclose?.());
    // A process that the server started can keep its stdout open.
    child.once("exit", () => void this.close());
    // `send` reports it.
    child.stdin?.on("error", () => {});
    await once(child, "spawn");
    this.readMessages(child.stdout as Readable);
  }

  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      this.child?.stdin?.write(serializeMessage(message), (error) =>
        error ? reject(new NotDeliveredError(error)) : resolve(),
      );
    });
  }

  close(): Promise<void> {
    this.stopped ??= this.stopServer();
    return this.stopped;
  }

  /** `node:readline` also splits at U+2028, which a JSON string may contain. */
  private readMessages(stdout: Readable): void {
    let partialLine = "";
    stdout.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = chunk.split("\n");
      lines[0] = partialLine + lines[0];
      partialLine = lines.pop() ?? "";
      // Servers also print logs to stdout.
      for (const message of lines.map(parseJson))
        if (isObject(message) && message.jsonrpc === "2.0") this.onmessage?.(message as JSONRPCMessage);
    });
  }

  private async stopServer(): Promise<void> {
    this.child?.stdin?.end();
    for (const signal of ["SIGTERM", "SIGKILL"] as const) {
      await withTimeout(this.closed, EXIT_TIMEOUT_MS, () => undefined);
      this.sendSignal(signal);
    }
    this.reaper?.kill("SIGKILL");
    this.child?.stdout?.destroy();
  }

  private sendSignal(signal: NodeJS.Signals): void {
    const pid = this.child?.pid;
    try {
      if (pid && HAS_PROCESS_GROUPS) process.kill(-pid, signal);
      else if (pid) this.child?.kill(signal);
    } catch {
      // The process group is empty.
    }
  }
}
