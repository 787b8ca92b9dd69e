// The worker whose memory is measured. Each run reads a record, then requests approval for a payment or waits for one.
import { agent, createWorker, type Model, tool, waitForEvent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";
import { getOwnCpuMs, getPeakMemoryMb } from "../measure/resource-usage.js";
import { instructions, recordTool } from "../workload/agent.js";
import { fetchRecord } from "../workload/mock-responses.js";

const pay = tool({
  name: "pay",
  description: "Pay an invoice.",
  input: z.object({ invoice: z.string(), cents: z.int() }),
  approval: { roles: ["finance"], editable: true, expiresIn: "10 days", summary: "Pay $18,400.00 for INV-312" },
  run: () => "Paid.",
});

const awaitPayment = tool({
  name: "await_payment",
  description: "Wait for an invoice's payment.",
  input: pay.options.input as z.ZodObject,
  effect: "read",
  run: (_args, { runId }) => waitForEvent(`paid:${runId}`, { timeout: "7 days" }),
});

function createModel(secondTool: { name: string }): Model {
  const model = scriptedModel([
    { calls: [{ name: recordTool.name, args: { id: "PO-7002", bytes: 500 } }] },
    { calls: [{ name: secondTool.name, args: { invoice: "INV-312", cents: 1_840_000 } }] },
    () => {
      process.send?.("last turn");
      return { text: "Paid." };
    },
  ]);
  // A scripted model retains every request, which would inflate the measured memory.
  setInterval(() => model.requests.splice(0), 1000).unref();
  return model;
}

const tools = [tool({ ...recordTool, effect: "read", run: fetchRecord }), pay, awaitPayment];
const worker = await createWorker({
  agents: [
    agent({ name: "payables", model: createModel(pay), instructions, tools }),
    agent({ name: "collector", model: createModel(awaitPayment), instructions, tools }),
  ],
  address: process.argv[2],
});
process.on("message", () => process.send?.({ peakMemoryMb: getPeakMemoryMb(), cpuMs: getOwnCpuMs() }));
process.on("disconnect", () => process.exit());
process.send?.("ready");
await worker.run();
