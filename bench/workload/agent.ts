// The agent that every target declares. The peer bundles this file into its workflow, so it has no `node:` imports.
import { z } from "zod";

export const instructions = "Resolve the customer's ticket. Fetch every record that it needs, then answer.";

/** Every target limits a run's turns; this is above the longest workload. */
export const maxTurns = 200;

export const recordTool = {
  name: "fetch_record",
  description: "Fetch a record from the customer's file.",
  input: z.object({ id: z.string(), bytes: z.number() }),
} as const;

export type RecordArgs = z.infer<typeof recordTool.input>;
