// Values for the API's schemas and the UI's filters. response-schemas.ts checks them against their types.

export { RUN_STATUSES } from "../../protocol/run.js";

export const CALL_OUTCOMES = ["applied", "not_applied"] as const;
export const ITEM_STATUSES = ["completed", "failed", "cancelled", "skipped"] as const;
