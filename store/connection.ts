import { setTimeout as sleep } from "node:timers/promises";
import { type Connection, isGrpcServiceError } from "@temporalio/client";
import { getErrorMessage, PerdureError } from "../protocol/errors.js";
import { getChannelArgs } from "./channel-args.js";
import { RetryingConnection } from "./retrying-connection.js";
import type { Settings } from "./settings.js";

const grpc = {
  cancelled: 1,
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  alreadyExists: 6,
  permissionDenied: 7,
  resourceExhausted: 8,
  internal: 13,
  unavailable: 14,
  unauthenticated: 16,
};

const createGrpcCodeMatcher =
  (...codes: number[]) =>
  (error: unknown): boolean =>
    isGrpcServiceError(error) && codes.includes(error.code);

export const isNotFound = createGrpcCodeMatcher(grpc.notFound);
export const isAlreadyExists = createGrpcCodeMatcher(grpc.alreadyExists);
export const isTransientGrpcError = createGrpcCodeMatcher(
  grpc.cancelled,
  grpc.deadlineExceeded,
  grpc.resourceExhausted,
  grpc.internal,
  grpc.unavailable,
);
/** The code of "current branch changed", which Temporal occasionally returns to a long poll of a busy workflow. */
export const isBranchMismatch = createGrpcCodeMatcher(grpc.invalidArgument);
const isAccessDenied = createGrpcCodeMatcher(grpc.permissionDenied, grpc.unauthenticated);

/** The embedded server gets longer, because on a busy machine it is slow rather than unreachable. */
const RESPONSE_TIMEOUT_MS = { external: 10_000, embedded: 60_000 };
/** Long enough for a server restart. */
const RETRY_MILLIS = 3000;

/** Resolves once the server has confirmed the namespace. */
export async function openConnection(settings: Settings): Promise<RetryingConnection> {
  const { address, tls, apiKey, namespace } = settings;
  let connection: RetryingConnection | undefined;
  try {
    const metadata = { "temporal-namespace": namespace };
    connection = new RetryingConnection({ address, tls, apiKey, metadata, channelArgs: getChannelArgs(address) });
    await verifyNamespace(connection, settings);
    // Only now, so that a wrong address is reported within seconds and with its cause.
    connection.isRetryEnabled = true;
    return connection;
  } catch (error) {
    await connection?.close();
    throw new PerdureError("unavailable", formatConnectionError(settings, error));
  }
}

async function verifyNamespace(connection: Connection, { namespace, embedded }: Settings): Promise<unknown> {
  const timeoutMs = embedded ? RESPONSE_TIMEOUT_MS.embedded : RESPONSE_TIMEOUT_MS.external;
  const describeNamespace = (): Promise<unknown> => connection.workflowService.describeNamespace({ namespace });
  for (const deadline = Date.now() + RETRY_MILLIS; ; await sleep(200)) {
    try {
      return await connection.withDeadline(Date.now() + timeoutMs, describeNamespace);
    } catch (error) {
      if (!isTransientGrpcError(error) || Date.now() > deadline) throw error;
    }
  }
}

function formatConnectionError({ address, namespace, embedded }: Settings, error: unknown): string {
  if (isNotFound(error))
    return `Temporal at ${address} has no namespace "${namespace}". Create it, or set TEMPORAL_NAMESPACE.`;
  if (embedded)
    return `The embedded server at ${address} is not running. Start it with startEngine() or \`perdure dev\`.`;
  const details = isGrpcServiceError(error) ? error.details : getErrorMessage(error);
  const cause = details.replace(/^No connection established\. Last error: (Error: )?|\.? Resolution note: *$/g, "");
  if (isAccessDenied(error)) {
    const fix = "Check TEMPORAL_API_KEY or the client certificate, and TEMPORAL_NAMESPACE.";
    return `Temporal at ${address} refused access to namespace "${namespace}" (${cause}). ${fix}`;
  }
  return `Cannot reach Temporal at ${address} (${cause}). Check TEMPORAL_ADDRESS, TLS and the API key.`;
}
