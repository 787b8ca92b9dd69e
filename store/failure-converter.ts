import { DefaultFailureConverter } from "@temporalio/common";

/** Moves a failure's message and stack into a payload, where the codec can encrypt them. */
export const failureConverter = new DefaultFailureConverter({ encodeCommonAttributes: true });
