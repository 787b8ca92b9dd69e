// A loopback OpenAI provider that records its requests, and can enforce a quota.

import { startHttpServer } from "../servers/http.js";
import { handleRequest } from "../servers/model.js";

export interface ProviderOptions {
  /** Resolves when a request may be answered. */
  waitToRespond?(): Promise<unknown>;
  /** Enforced by a token bucket that holds `BURST_MS` of it. Other requests get a 429 with `Retry-After: 1`. */
  requestsPerMinute?: number;
}

export interface Provider extends AsyncDisposable {
  url: string;
  /** Arrival times, by `performance.now()`. */
  servedAt: number[];
  refusedAt: number[];
  inFlightCount: number;
  peakInFlightCount: number;
}

const BURST_MS = 2000;

export async function startProvider({
  waitToRespond,
  requestsPerMinute = Infinity,
}: ProviderOptions): Promise<Provider> {
  const intervalMs = 60_000 / requestsPerMinute;
  let bucketFullAt = 0;
  const server = await startHttpServer(async (request, response) => {
    const now = performance.now();
    if (bucketFullAt + intervalMs - now > BURST_MS) {
      provider.refusedAt.push(now);
      const error = { message: "Rate limit reached.", type: "requests", code: "rate_limit_exceeded" };
      response
        .writeHead(429, { "content-type": "application/json", "retry-after": "1" })
        .end(JSON.stringify({ error }));
      return;
    }
    bucketFullAt = Math.max(bucketFullAt, now) + intervalMs;
    provider.servedAt.push(now);
    provider.peakInFlightCount = Math.max(provider.peakInFlightCount, ++provider.inFlightCount);
    response.on("close", () => provider.inFlightCount--);
    await waitToRespond?.();
    await handleRequest(request, response, 0).catch((error: unknown) => response.writeHead(400).end(String(error)));
  });
  const provider: Provider = {
    url: `${server.address}/v1`,
    servedAt: [],
    refusedAt: [],
    inFlightCount: 0,
    peakInFlightCount: 0,
    [Symbol.asyncDispose]: server.stop,
  };
  return provider;
}
