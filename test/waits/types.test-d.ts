import { tool, type WaitOutcome, waitForEvent, waitForTime } from "perdure";
import { ask, invoke } from "perdure/workflow";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const common = { name: "transfer", description: "", input: z.object({ iban: z.string() }) };

const transfer = tool({
  ...common,
  run: async ({ iban }) => (iban ? waitForEvent("settled", { timeout: "3 days", state: { id: 7 } }) : "Skipped."),
  resume(args, outcome) {
    expectTypeOf(args).toEqualTypeOf<{ iban: string }>();
    expectTypeOf(outcome.state).toEqualTypeOf<{ id: number }>();
    return outcome.type === "event" ? outcome.key.length : waitForTime("1h", { state: outcome.state });
  },
});
expectTypeOf(await invoke<typeof transfer>("transfer", { iban: "" })).toEqualTypeOf<"Skipped." | number>();

const sleep = tool({ ...common, run: () => waitForTime("1h") });
expectTypeOf((await invoke<typeof sleep>("sleep", { iban: "" })).type).toEqualTypeOf<WaitOutcome["type"]>();

// @ts-expect-error A wait for an event needs a timeout.
waitForEvent("settled", {});

expectTypeOf(await ask("Send?", { options: ["yes", "no"] })).toEqualTypeOf<"yes" | "no" | undefined>();
const outcome = await ask("Send?", { options: ["yes", "no"], details: true });
if (outcome.type === "answer") expectTypeOf(outcome.answer).toEqualTypeOf<"yes" | "no">();
