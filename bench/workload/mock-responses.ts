// The mock models' replies. A reply depends only on the conversation. The final output is a digest of all tool
// results, so it differs if a target drops, repeats, reorders or truncates one.
import { createHash } from "node:crypto";
import type { RecordArgs } from "./agent.js";
import { generateSeededText } from "./text.js";

/** `turns` turns of `calls` parallel calls that return `bytes` each, then an answer. */
export interface Workload {
  turns: number;
  calls: number;
  bytes: number;
}

export interface Call {
  id: string;
  args: RecordArgs;
}

export type Reply = { calls: Call[] } | { text: string };

let ticketCount = 0;

/** Each prompt has a new ticket number, and so different tool results. */
export function createPrompt({ turns, calls, bytes }: Workload): string {
  return `Ticket ${++ticketCount}: take ${turns} turns, fetching ${calls} records of ${bytes} bytes in each.`;
}

export function fetchRecord({ id, bytes }: RecordArgs): string {
  return generateSeededText(id, bytes);
}

export function getNextReply(prompt: string, results: string[]): Reply {
  const [ticket, turns, calls, bytes] = prompt.match(/\d+/g)?.map(Number) ?? [];
  if (ticket === undefined || turns === undefined || !calls || !bytes)
    throw new Error(`Expected a prompt from createPrompt(); received "${prompt}".`);
  if (results.length >= turns * calls) {
    const digest = createHash("sha256").update(results.join("\0")).digest("hex").slice(0, 16);
    return { text: `Ticket ${ticket} is resolved after ${results.length} records. Reference ${digest}.` };
  }
  const callIndexes = Array.from({ length: calls }, (_, index) => results.length + index);
  return {
    calls: callIndexes.map((callIndex) => ({
      id: `call_${ticket}_${callIndex}`,
      args: { id: `R-${ticket}-${callIndex}`, bytes },
    })),
  };
}

export function getExpectedOutput(prompt: string): string {
  const results: string[] = [];
  for (;;) {
    const reply = getNextReply(prompt, results);
    if ("text" in reply) return reply.text;
    results.push(...reply.calls.map((call) => fetchRecord(call.args)));
  }
}
