import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

/** The file in the data directory by which other processes find the embedded server. */
export interface ServerState {
  /** Omitted once the server has stopped. */
  pid?: number;
  port: number;
  /** The server responds, and its namespace is configured. */
  ready: boolean;
}

export const getServerStatePath = (dataDir: string): string => join(dataDir, "server.json");

export const readServerState = (dataDir: string): ServerState | undefined =>
  existsSync(getServerStatePath(dataDir)) ? JSON.parse(readFileSync(getServerStatePath(dataDir), "utf8")) : undefined;
