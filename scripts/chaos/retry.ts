import { setTimeout as sleep } from "node:timers/promises";
import { isGrpcServiceError, NamespaceNotFoundError } from "@temporalio/client";

/** Retries `attempt` every 250 ms while it fails with a gRPC error. */
export async function retryOnOutage<T>(attempt: (isRetry: boolean) => Promise<T>): Promise<T> {
  for (let isRetry = false; ; isRetry = true) {
    try {
      return await attempt(isRetry);
    } catch (error) {
      if (!isOutage(error)) throw error;
      await sleep(250);
    }
  }
}

// A server that has just restarted can answer before it has loaded its namespaces.
const isOutage = (error: unknown): boolean =>
  error instanceof Error &&
  (isGrpcServiceError(error) || error instanceof NamespaceNotFoundError || isOutage(error.cause));
