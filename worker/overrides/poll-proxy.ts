// The server gives tasks to a frozen worker's open long polls, and each such task is lost until it times out. Only a
// poll's deadline can end it, and the SDK's core fixes that at 70 s, so a loopback proxy rewrites the deadline.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { normalizeGrpcEndpointAddress, normalizeTlsConfig } from "@temporalio/common/internal/internal-non-workflow";
import type { Settings } from "../../store/settings.js";
import type { ProxyConfig } from "./poll-proxy-thread.js";

const DEFAULT_TEMPORAL_PORT = 7233;

export interface PollProxy extends AsyncDisposable {
  /** The options that make a `NativeConnection` use the proxy. */
  connectionOptions: { address: string; tls: false; metadata: Record<string, string> };
}

/** The proxy has its own thread, so that a synchronous tool does not delay the core's requests. */
export async function startPollProxy({ address, tls, apiKey }: Settings): Promise<PollProxy> {
  const config: ProxyConfig = {
    address: normalizeGrpcEndpointAddress(address, DEFAULT_TEMPORAL_PORT),
    tls: normalizeTlsConfig(tls, apiKey),
    token: { header: "perdure-proxy-token", value: randomUUID() },
  };
  const thread = new Worker(new URL("./poll-proxy-thread.js", import.meta.url), {
    workerData: config,
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 3 },
  });
  const [port] = await once(thread, "message");
  thread.unref();
  const metadata = { [config.token.header]: config.token.value };
  return {
    connectionOptions: { address: `127.0.0.1:${port}`, tls: false, metadata },
    [Symbol.asyncDispose]: () => thread[Symbol.asyncDispose](),
  };
}
