import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect as connectSocket, createServer } from "node:net";
import { connect, createWorker } from "perdure";
import { expect, it, onTestFinished } from "vitest";
import { address } from "../support/engine.js";
import { createCallStep, createScriptedAgent, createTool, getExecutionSizes, sumValues } from "./support.js";

/** Starts a TCP proxy that counts the bytes between a worker and the shared server. */
async function startCountingProxy() {
  const [host, port] = address.split(":");
  const proxy = { bytes: 0, address: "" };
  const server = createServer({ noDelay: true }, (clientSocket) => {
    const serverSocket = connectSocket({ host, port: Number(port), noDelay: true });
    for (const [from, to] of [[clientSocket, serverSocket] as const, [serverSocket, clientSocket] as const]) {
      from.on("error", () => to.destroy()).pipe(to);
      from.on("data", ({ length }) => (proxy.bytes += length));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return Object.assign(proxy, { address: `127.0.0.1:${(server.address() as AddressInfo).port}` });
}

it("stores 300 turns of 4 KB results in under 5 MB, with constant network traffic per turn", async () => {
  const proxy = await startCountingProxy();
  const bytesAtTurn: number[] = [];
  const step = ({ turn }) => {
    bytesAtTurn[turn] = proxy.bytes;
    return { ...(turn > 300 ? { text: "Done." } : createCallStep("fetch")), usage: { inputTokens: 1 } };
  };
  const fetchTool = createTool("fetch", () => "x".repeat(4096));
  const readerAgent = createScriptedAgent("reader", [step], { tools: [fetchTool], budget: { turns: 301 } });
  const taskQueue = randomUUID();
  const worker = await createWorker({ agents: [readerAgent], address: proxy.address, taskQueue });
  const client = await connect({ address, taskQueue });
  onTestFinished(async () => void (await Promise.all([worker.shutdown(), client.close()])));
  void worker.run();

  const run = await client.start(readerAgent, "Read.");
  await run.result();
  const storedBytes = sumValues((await getExecutionSizes(run.id)).map(({ bytes }) => bytes));
  expect(storedBytes).toBeGreaterThan(300 * 4096);
  expect(storedBytes).toBeLessThan(5_000_000);
  // Compare medians, because continue-as-new or a workflow task timeout inflates the traffic of a single turn.
  const getMedianBytesPerTurn = (from: number) =>
    Array.from({ length: 21 }, (_, offset) => bytesAtTurn[from + offset + 1]! - bytesAtTurn[from + offset]!).sort(
      (a, b) => a - b,
    )[10]!;
  expect(getMedianBytesPerTurn(280)).toBeLessThan(getMedianBytesPerTurn(1) * 1.2);
  console.log({ storedBytes, first: getMedianBytesPerTurn(1), last: getMedianBytesPerTurn(280) });
}, 600_000);
