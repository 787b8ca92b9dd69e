// The floor uses Perdure's version of the Temporal SDK. A plain import would resolve to the peer's.
import { createRequire } from "node:module";

export const requireFromPerdure: NodeJS.Require = createRequire(import.meta.resolve("perdure"));

export const workerSdk: typeof import("@temporalio/worker") = requireFromPerdure("@temporalio/worker");
export const clientSdk: typeof import("@temporalio/client") = requireFromPerdure("@temporalio/client");
