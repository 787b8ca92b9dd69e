import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

export default ({ hitBreakpoint }) => {
  const pay = tool({
    name: "pay",
    description: "Pay.",
    input: z.object({}),
    rateLimit: { concurrency: 1 },
    run: (_args, ctx) => hitBreakpoint("pay", ctx.runId).then(() => "paid"),
  });
  const model = scriptedModel([{ calls: [{ name: "pay" }] }, { text: "Done." }]);
  const beforeTool = (_call, ctx) => hitBreakpoint("beforeTool", ctx.runId).then(() => undefined);
  return { agents: [agent({ name: "payer", model, tools: [pay], beforeTool })] };
};
