import { fileURLToPath } from "node:url";
import type { DataConverter } from "@temporalio/common";
import { type ConnectionOptions, createCodec } from "./settings.js";

/** Perdure's encryption and large-payload storage, for your own Temporal workers and clients. */
export const dataConverter = (options: ConnectionOptions = {}): DataConverter => ({
  payloadCodecs: [createCodec(options)],
  failureConverterPath: fileURLToPath(new URL("./failure-converter.js", import.meta.url)),
});
