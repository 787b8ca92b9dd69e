import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

/** Agents that call one write, and repeat it until it succeeds. `variant` holds more worker options. */
export default function createWorkerOptions({ hitBreakpoint, variant }) {
  async function executePayment(_, ctx) {
    ctx.signal.addEventListener("abort", () => hitBreakpoint("aborted"));
    await hitBreakpoint("started");
    if (ctx.context.hasSafepoint) ctx.safepoint();
    void hitBreakpoint("paid");
    return "receipt-1";
  }
  const createPayer = (name, options) =>
    agent({
      name,
      tools: [tool({ name: "pay", description: "", input: z.object({}), run: executePayment, ...options })],
      beforeTool: (_, ctx) => (ctx.context.hasHook ? hitBreakpoint("authorizing") : undefined),
      model: scriptedModel([
        ({ messages }) =>
          messages.some(({ text }) => text?.includes("receipt-1")) ? { text: "Paid." } : { calls: [{ name: "pay" }] },
      ]),
    });
  const blockingWrite = tool({
    name: "post",
    description: "",
    input: z.object({ index: z.int() }),
    run: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150),
  });
  const calls = Array.from({ length: 120 }, (_, index) => ({ name: "post", args: { index } }));
  return {
    agents: [
      createPayer("payer"),
      createPayer("verifier", {
        timeout: "10s",
        retry: { attempts: 2, delay: 0 },
        verify: () => hitBreakpoint("verify"),
      }),
      agent({ name: "poster", tools: [blockingWrite], model: scriptedModel([{ calls }, { text: "Posted." }]) }),
    ],
    ...variant,
  };
}
