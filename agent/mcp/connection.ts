// Imported lazily, because the MCP client is slow to load.
import {
  type CallToolResult,
  Client,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  type Tool,
  type Transport,
} from "@modelcontextprotocol/client";
import { PerdureError } from "../../protocol/errors.js";
import { withTimeout } from "../../protocol/timeout.js";
import type { ToolContext } from "../context.js";
import type { HttpAddress, StdioAddress } from "../mcp.js";
import { NotDeliveredError } from "./errors.js";
import { createHttpTransport } from "./http-transport.js";
import { repairResponse } from "./repair-response.js";
import { StdioTransport } from "./stdio-transport.js";

/** A launcher such as `npx` may download the server first. */
const TIMEOUT_MS = { connectStdio: 60_000, connectHttp: 15_000, listTools: 30_000 };
/** The engine's own timeout applies to a call, through its signal. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;

/** One session with an MCP server. It never reconnects. */
export class McpConnection {
  /** Resolves once the transport has closed, and a stdio server has exited. */
  readonly closed: Promise<void>;
  private readonly closeResolvers = Promise.withResolvers<void>();
  private client?: Client;
  private transport?: Transport;
  private state: "open" | "draining" | "closed" = "open";
  private callCount = 0;

  constructor(
    private readonly address: StdioAddress | HttpAddress,
    private readonly onToolsChanged: () => void,
  ) {
    this.closed = this.closeResolvers.promise;
  }

  get isOpen(): boolean {
    return this.state === "open";
  }

  async listTools(): Promise<Tool[]> {
    try {
      this.client ??= await this.connect();
      const options = { cacheMode: "refresh", timeout: TIMEOUT_MS.listTools } as const;
      return (await this.client.listTools(undefined, options)).tools;
    } catch (error) {
      // A stdio server that has one thread does not respond during a call, and a second process could conflict with it.
      // Over HTTP, any error may mean that the server has lost the session.
      const isProcessAlive = "command" in this.address && (this.callCount > 0 || error instanceof ProtocolError);
      if (!this.client || !isProcessAlive) this.drain();
      throw this.addExitStatus(error);
    }
  }

  async callTool(name: string, args: Record<string, unknown>, ctx: ToolContext): Promise<CallToolResult> {
    if (!this.client || !this.isOpen)
      throw new NotDeliveredError(new PerdureError("unavailable", "the connection was closed"));
    this.callCount++;
    try {
      const options = { signal: ctx.signal, timeout: NO_TIMEOUT_MS, onprogress: ctx.progress };
      return await this.client.callTool({ name, arguments: args }, options);
    } catch (error) {
      throw this.addExitStatus(error);
    } finally {
      if (--this.callCount === 0 && this.state === "draining") void this.close();
    }
  }

  /** Closes the connection once its calls have ended, so that one failure does not put the others in doubt. */
  drain(): void {
    if (this.isOpen) this.state = "draining";
    if (this.callCount === 0) void this.close();
  }

  close(): Promise<void> {
    if (this.state !== "closed") {
      this.state = "closed";
      this.closeResolvers.resolve(this.transport?.close().catch(() => {}));
    }
    return this.closed;
  }

  /** The client reports a stdio server's exit only as a closed connection. */
  private addExitStatus(error: unknown): unknown {
    const exitStatus = this.transport instanceof StdioTransport && this.transport.exitStatus;
    const isClosed = error instanceof SdkError && error.code === SdkErrorCode.ConnectionClosed;
    return exitStatus && isClosed ? new PerdureError("unavailable", `its process exited with ${exitStatus}`) : error;
  }

  /** "auto" asks for protocol 2026-07-28. Some older stdio servers exit on that request, or ignore it, so it comes second. */
  private async connect(): Promise<Client> {
    const [firstMode, secondMode] =
      "url" in this.address ? (["auto", "legacy"] as const) : (["legacy", "auto"] as const);
    try {
      return await this.connectWithMode(firstMode);
    } catch (error) {
      await this.transport?.close();
      if (!this.isOpen || error instanceof PerdureError) throw error;
      const firstError = this.addExitStatus(error);
      return this.connectWithMode(secondMode).catch(() => Promise.reject(firstError));
    }
  }

  private async connectWithMode(mode: "auto" | "legacy"): Promise<Client> {
    const { address, onToolsChanged } = this;
    const client = new Client(
      { name: "perdure", version: "1" },
      {
        versionNegotiation: { mode },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: onToolsChanged } },
      },
    );
    this.transport = "url" in address ? createHttpTransport(address) : new StdioTransport(address);
    // The client calls a handler that is already set before its own.
    this.transport.onmessage = repairResponse;
    const timeoutMs = "url" in address ? TIMEOUT_MS.connectHttp : TIMEOUT_MS.connectStdio;
    await withTimeout(client.connect(this.transport, { timeout: 2 * timeoutMs }), timeoutMs, () => {
      throw new PerdureError("unavailable", `no response in ${timeoutMs / 1000} s`);
    });
    client.onclose = () => void this.close();
    return client;
  }
}
