import type { AuthProvider, OAuthClientProvider } from "@modelcontextprotocol/client";
import type { ApprovalPolicy } from "../protocol/policy.js";
import type { Duration } from "../protocol/time.js";
import type { Effect } from "../protocol/tool-call.js";
import type { Awaitable, ToolContext } from "./context.js";

export type StdioAddress = { command: string; args?: string[]; env?: Record<string, string>; cwd?: string };

export type HttpAddress = {
  url: string;
  /** A function is called for each request, so it can return a refreshed token. */
  headers?: Record<string, string> | (() => Awaitable<Record<string, string>>);
  /** The MCP client's option of this name. It supplies the bearer token, and refreshes it after HTTP 401. */
  authProvider?: AuthProvider | OAuthClientProvider;
};

export type McpOptions = (StdioAddress | HttpAddress) & {
  /** The server's tools to offer, by the server's names. All by default. */
  allow?: string[];
  /** Prepended to each tool name, to avoid collisions between servers. */
  prefix?: string;
  /** Applies to every tool of the server. A function receives the tool's unprefixed name as `ctx.tool`. */
  approval?:
    | boolean
    | ApprovalPolicy
    | ((
        args: Record<string, unknown>,
        ctx: ToolContext & { tool: string },
      ) => Awaitable<boolean | ApprovalPolicy | undefined>);
  /** For every tool, or by the server's names. A tool is a `"write"` by default. */
  effect?: Effect | Record<string, Effect>;
  /** Takes the effect of a tool that `effect` does not cover from its `readOnlyHint` and `idempotentHint`. */
  trustHints?: boolean;
  timeout?: Duration;
};

export interface McpServer {
  readonly kind: "mcp";
  readonly options: McpOptions;
}

/** The tools of an MCP server, over stdio or HTTP. Each worker keeps one connection to it. */
export const mcp = (options: McpOptions): McpServer => ({ kind: "mcp", options });
