// The agents whose runs are stored in the data directory fixtures.
import { hash } from "node:crypto";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { agent, type ToolContext, tool } from "perdure";
import { type ScriptedStep, scriptedModel } from "perdure/testing";
import { z } from "zod";

/** Every execution of a write tool appends one line to this file in the data directory. */
export const WRITE_LOG_FILE = "writes.log";

/** Just over `limits.inlinePayload`, so it is stored as a blob. Encrypted blobs do not compress. */
export const REPORT = Array.from({ length: 6000 }, (_, index) => `Row ${10_000 + index}. `).join("");

/** Replaces a long text with its digest. */
export const abbreviateText = (text: string): string => (text.length > 1000 ? `sha256:${hash("sha256", text)}` : text);

/** With `injectFaults`, `wire` throws after its side effect, `download` hangs and the step "fail" is a model error. */
export function createAgents({ dataDir, injectFaults }: { dataDir: string; injectFaults: boolean }) {
  const defineTool = (name: string, options: object) =>
    tool({ name, description: "A tool.", input: z.object({ cents: z.int() }), run: () => "ok", ...options });

  const logWrite = (name: string) => (args: { cents: number }, context: ToolContext) => {
    appendFileSync(join(dataDir, WRITE_LOG_FILE), `${context.runId} ${name} ${args.cents}\n`);
    if (injectFaults && name === "wire") throw new Error("Connection reset.");
    return `${name} ${args.cents}`;
  };

  const tools = [
    defineTool("export", { effect: "read", run: () => REPORT }),
    defineTool("download", {
      effect: "read",
      async run(_, { signal }: ToolContext) {
        if (injectFaults) await once(signal, "abort");
        signal.throwIfAborted();
        return "downloaded";
      },
    }),
    defineTool("post", { run: logWrite("post") }),
    defineTool("wire", { run: logWrite("wire") }),
    defineTool("pay", { approval: { quorum: 2, editable: true }, run: logWrite("pay") }),
  ];

  // The run's input lists one step for each turn. The answer echoes the later user messages and all tool results,
  // so it shows what the context window contained.
  const followInput: ScriptedStep = ({ messages, turn }) => {
    const [input, ...received] = messages.filter(({ role }) => role === "user" || role === "tool");
    const step = input.text.split(" ")[turn - 1];
    if (step === "fail" && injectFaults) return { error: "Invalid API key." };
    if (step === "delegate") return { calls: [{ name: "clerk", args: { task: "post pay" } }] };
    if (step && step !== "fail") return { calls: [{ name: step, args: { cents: 100 } }] };
    return { text: received.map(({ text }) => abbreviateText(text)).join(" | ") };
  };

  const clerk = agent({ name: "clerk", description: "An agent.", tools, model: scriptedModel([followInput]) });
  return [clerk, agent({ name: "manager", tools: [clerk], model: scriptedModel([followInput]) })];
}
