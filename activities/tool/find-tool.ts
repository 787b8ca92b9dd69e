import type { Registry } from "../../agent/registry.js";
import type { ResolvedTool } from "../../agent/resolved-tool.js";
import type { ActivityScope } from "../../protocol/activities.js";
import { toCompensationValue } from "../../protocol/call-result.js";
import { getUndoName, type Undo } from "../../protocol/compensation.js";

/** The deployed tool that executes a call. A compensation's is made from the `compensate` of the original call's tool. */
export function findCallTool(
  registry: Registry,
  { agent }: ActivityScope,
  { name, undo }: { name: string; undo?: Undo },
): ResolvedTool | undefined {
  const tool = registry.findTool(agent, undo?.tool ?? name);
  if (!tool || !undo) return tool;
  const { compensate, description, schema, effect, timeout, retry, rateLimit, inDoubt } = tool;
  const result = undo.result && toCompensationValue(undo.result);
  return (
    compensate && {
      name: getUndoName(tool.name),
      run: (args, ctx) =>
        compensate(args, result, {
          ...ctx,
          runId: undo.runId,
          evidence: undo.evidence,
          originalIdempotencyKey: undo.idempotencyKey,
        }),
      ...{ description, schema, effect, timeout, retry, rateLimit, inDoubt },
    }
  );
}
