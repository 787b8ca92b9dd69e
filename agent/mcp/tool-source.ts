import type { Tool } from "@modelcontextprotocol/client";
import { PerdureError } from "../../protocol/errors.js";
import { getBackoffDelay } from "../../protocol/time.js";
import { withTimeout } from "../../protocol/timeout.js";
import type { ToolContext } from "../context.js";
import type { McpOptions } from "../mcp.js";
import type { ToolResult } from "../tool.js";
import { fromMcpError, fromMcpResult } from "./call-outcome.js";
import type { McpConnection } from "./connection.js";
import { describeError, NotDeliveredError } from "./errors.js";
import { formatServerLabel, suggestFix } from "./server-description.js";
import { type McpToolList, resolveMcpTools, validateMcpOptions } from "./tool-definitions.js";

/** How long a refresh may hold its callers' activity slots, besides twice the duration of the previous one. */
const REFRESH_WAIT_MS = 2000;

/** A worker's view of one MCP server: its latest tool list, and whether it is available. */
export class McpToolSource {
  /** Kept while the server is unavailable. It is replaced only if the server's list changes. */
  list?: McpToolList;
  private readonly label: string;
  private readonly connections = new Set<McpConnection>();
  private connection?: McpConnection;
  private listJson?: string;
  private listedAt = -Infinity;
  private listDurationMs = 0;
  private failure?: { message: string; count: number; retryAt: number };
  private pendingRefresh?: { done: Promise<void>; hasEndedInTime: Promise<boolean> };
  private isClosed = false;
  private isLogging = true;

  constructor(readonly options: McpOptions) {
    validateMcpOptions(options);
    this.label = formatServerLabel(options);
  }

  /** Lists the tools unless the list is younger than `maxAgeMs`. Resolves soon, with why the server is unavailable if it is. */
  async refresh(maxAgeMs: number): Promise<string | undefined> {
    const { failure } = this;
    const isDue = failure ? performance.now() >= failure.retryAt : performance.now() - this.listedAt >= maxAgeMs;
    if (isDue) this.startRefresh();
    // A server that has failed may hang, so no caller waits for its next attempt.
    if (failure) return failure.message;
    if ((await this.pendingRefresh?.hasEndedInTime) === false) return `${this.label} has not responded yet.`;
    return this.failure?.message;
  }

  /** Waits for the first list. Throws, instead of logging, if the server is unavailable or the list has a warning. */
  async assertUsable(): Promise<void> {
    this.isLogging = false;
    await this.pendingRefresh?.done;
    if (this.failure) throw new PerdureError("unavailable", this.failure.message);
    if (this.list?.warnings.length) throw new PerdureError("invalid", this.list.warnings.join("\n"));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([...this.connections].map((connection) => connection.close()));
  }

  private startRefresh(): void {
    if (this.pendingRefresh) return;
    const done = this.updateList().finally(() => {
      this.pendingRefresh = undefined;
    });
    const waitMs = REFRESH_WAIT_MS + 2 * this.listDurationMs;
    this.pendingRefresh = {
      done,
      hasEndedInTime: withTimeout(
        done.then(() => true),
        waitMs,
        () => false,
      ),
    };
  }

  private async updateList(): Promise<void> {
    // Set first, so that a notification during the request makes the list stale again.
    this.listedAt = performance.now();
    try {
      const tools = await this.listTools();
      const listJson = JSON.stringify(tools);
      if (listJson !== this.listJson) {
        this.list = await resolveMcpTools(tools, this.options, this.label, this.callTool.bind(this));
        this.listJson = listJson;
        for (const warning of this.list.warnings) this.log(warning);
      }
      if (this.failure) this.log(`${this.label} is available again.`);
      this.failure = undefined;
    } catch (error) {
      const message = `${this.label} cannot be reached: ${describeError(error)}. ${suggestFix(this.options, error)}`;
      if (message !== this.failure?.message) this.log(message);
      const count = (this.failure?.count ?? 0) + 1;
      this.failure = { message, count, retryAt: performance.now() + getBackoffDelay(count, 250, 10_000) };
    }
  }

  private async listTools(): Promise<Tool[]> {
    const { connection } = this;
    if (connection?.isOpen) {
      const startTime = performance.now();
      try {
        const tools = await connection.listTools();
        // A busy server's delay must not make the next callers wait for long.
        this.listDurationMs = Math.min(performance.now() - startTime, 10_000);
        return tools;
      } catch (error) {
        // A server that has restarted accepts a new session.
        if (connection.isOpen) throw error;
      }
    }
    return (await this.createConnection()).listTools();
  }

  private async createConnection(): Promise<McpConnection> {
    const { McpConnection } = await import("./connection.js");
    if (this.isClosed) throw new PerdureError("unavailable", "the worker has stopped");
    const connection = new McpConnection(this.options, () => this.markStale());
    this.connection = connection;
    this.connections.add(connection);
    void connection.closed.then(() => {
      this.connections.delete(connection);
      this.markStale();
    });
    return connection;
  }

  private log(line: string): void {
    if (this.isLogging && !this.isClosed) console.error(line);
  }

  private markStale(): void {
    this.listedAt = -Infinity;
  }

  private async callTool(name: string, args: Record<string, unknown>, ctx: ToolContext): Promise<ToolResult> {
    try {
      return fromMcpResult(await (this.connection as McpConnection).callTool(name, args, ctx));
    } catch (error) {
      // The next refresh finds out whether the session, or the tool, still exists.
      this.markStale();
      if (ctx.signal.aborted && !(error instanceof NotDeliveredError)) throw error;
      return fromMcpError(error, this.label);
    }
  }
}
