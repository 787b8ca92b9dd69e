import { Client, Connection } from "@temporalio/client";
import { address } from "./engine.js";

/** A Temporal SDK client on the shared server, for tests that inspect histories or bypass the Perdure client. */
export const temporalClient = new Client({ connection: Connection.lazy({ address }) });
