// Type-checked only; never executed.
import { agent, type Model, tool, toolResult, type Usage } from "perdure";
import { ask, invoke } from "perdure/workflow";
import { expectTypeOf } from "vitest";
import { z } from "zod";

declare const model: Model;
declare const found: { at: Date } | undefined;

const baseOptions = { name: "t", description: "", input: z.object({ id: z.string(), limit: z.int().default(10) }) };
const findTool = tool({ ...baseOptions, run: async () => found });
const showTool = tool({ ...baseOptions, run: () => toolResult({ content: { cents: 5 }, ui: "chart" }) });
const notifyTool = tool({ ...baseOptions, run() {} });
const triageAgent = agent({ name: "triage", model, output: z.object({ urgent: z.boolean() }) });

expectTypeOf(await invoke<typeof findTool>("t", { id: "A" })).toEqualTypeOf<{ at: string } | null>();
expectTypeOf(await invoke<typeof showTool>("t", { id: "A" })).toEqualTypeOf<{ cents: number }>();
expectTypeOf(await invoke<typeof notifyTool>("t", { id: "A" })).toEqualTypeOf<null>();
expectTypeOf(await invoke<typeof triageAgent>("triage", "Help.")).toEqualTypeOf<{
  output: { urgent: boolean };
  usage: Usage;
}>();
expectTypeOf(await invoke("t", {})).toBeUnknown();
// @ts-expect-error: `id` must be a string
await invoke<typeof findTool>("t", { id: 1 });

expectTypeOf(await ask("Send?", { options: ["yes", "no"] })).toEqualTypeOf<"yes" | "no" | undefined>();
expectTypeOf(await ask("Why?")).toEqualTypeOf<string | undefined>();
