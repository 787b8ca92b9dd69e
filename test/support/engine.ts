import type { Run, RunEvent } from "perdure";
import { testEngine } from "perdure/testing";
import { inject } from "vitest";

/** The address of the Temporal server that all test files share. */
export const address: string = inject("address" as never);

/** Starts an engine on the shared server. The caller must stop it. */
export const createTestEngine = (options: any) => testEngine({ address, ...options });

type RunEventSource = Pick<Run, "events">;

/** Waits for the first event of `type` that satisfies `predicate`. */
export async function waitForEvent<Type extends RunEvent["type"]>(
  run: RunEventSource,
  type: Type,
  predicate: (event: RunEvent & { type: Type }) => boolean = () => true,
): Promise<RunEvent & { type: Type }> {
  for await (const event of run.events()) if (event.type === type && predicate(event as any)) return event as any;
  throw new Error(`The run ended without a matching ${type} event.`);
}

/** Waits for the run to end, and returns its events of `type`. */
export const collectEvents = async <Type extends RunEvent["type"]>(run: RunEventSource, type: Type) =>
  (await Array.fromAsync(run.events())).filter((event): event is RunEvent & { type: Type } => event.type === type);

/** Orders events or approval requests as the model issued their tool calls. */
export const compareByCallId = (a, b): number => a.callId.localeCompare(b.callId, "en", { numeric: true });
