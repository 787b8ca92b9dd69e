import { context, SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { agent, tool } from "perdure";
import { scriptedModel } from "perdure/testing";
import { afterAll, describe, expect, it } from "vitest";
import { z } from "zod";
import { createTestEngine } from "../support/engine.js";
import { waitUntil } from "./support.js";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const tracer = trace.getTracer("app");

const input = z.object({ text: z.string() });
const lookup = tool({
  name: "lookup",
  description: "Look up.",
  input,
  effect: "read",
  run() {
    tracer.startSpan("database query").end();
    return "SECRET result";
  },
});
const crash = tool({ name: "crash", description: "Crash.", input, run: () => Promise.reject(new Error("SECRET")) });
const createCallStep = (name: string, args: object = { text: "SECRET argument" }) => ({ calls: [{ name, args }] });
const answer = { text: "SECRET answer", usage: { inputTokens: 11, outputTokens: 7 } };

const support = agent({ name: "support", tools: [lookup], model: scriptedModel([createCallStep("lookup"), answer]) });
const manager = agent({
  name: "manager",
  tools: [agent({ name: "helper", description: "Helps.", model: scriptedModel([answer]) })],
  model: scriptedModel([createCallStep("helper", { task: "SECRET task" }), answer]),
});
const failing = agent({
  name: "failing",
  tools: [crash],
  model: scriptedModel([createCallStep("crash"), { error: "SECRET" }]),
});

const engine = await createTestEngine({ agents: [support, manager, failing] });
afterAll(() => engine.stop());

/** Runs an agent under an application span, and returns that trace once the run's span has ended. */
async function recordTrace(tracedAgent: { name: string }) {
  const request = tracer.startSpan("request");
  const run = await context.with(trace.setSpan(context.active(), request), () =>
    engine.client.start(tracedAgent.name, "SECRET prompt"),
  );
  request.end();
  await run.result().catch(() => {});
  const getTraceSpans = () =>
    exporter.getFinishedSpans().filter((span) => span.spanContext().traceId === request.spanContext().traceId);
  await waitUntil(() => expect(getTraceSpans().map(({ name }) => name)).toContain(`invoke_agent ${tracedAgent.name}`));
  const spans = getTraceSpans();
  expect(
    JSON.stringify(spans.map(({ name, attributes, events, status }) => [name, attributes, events, status])),
  ).not.toContain("SECRET");
  const getSpanName = (id?: string) => spans.find((span) => span.spanContext().spanId === id)?.name;
  return {
    runId: run.id,
    edges: [
      ...new Set(spans.map((span) => `${getSpanName(span.parentSpanContext?.spanId) ?? ""} > ${span.name}`)),
    ].sort(),
    getLastSpan: (name: string) => spans.findLast((span) => span.name === name)!,
  };
}

describe.concurrent("a trace", () => {
  it("nests a run under its caller, and its model calls, tools and their own spans under the run", async () => {
    const { runId, edges, getLastSpan } = await recordTrace(support);
    expect(edges).toEqual([
      " > request",
      "execute_tool lookup > database query",
      "invoke_agent support > chat scripted",
      "invoke_agent support > execute_tool lookup",
      "request > invoke_agent support",
    ]);
    expect(getLastSpan("invoke_agent support").attributes).toMatchObject({
      "gen_ai.agent.name": "support",
      "perdure.run.id": runId,
    });
    expect(getLastSpan("execute_tool lookup").attributes).toMatchObject({
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": "lookup",
    });
    expect(getLastSpan("chat scripted").attributes).toMatchObject({
      "gen_ai.operation.name": "chat",
      "gen_ai.request.model": "scripted",
      "gen_ai.usage.input_tokens": 11,
      "gen_ai.usage.output_tokens": 7,
    });
  });

  it("nests a sub-agent under its parent", async () => {
    expect((await recordTrace(manager)).edges).toContain("invoke_agent manager > invoke_agent helper");
  });

  it("marks failed spans with an error type, never with the error message", async () => {
    const { getLastSpan } = await recordTrace(failing);
    const failed = ["execute_tool crash", "chat scripted", "invoke_agent failing"].map(getLastSpan);
    expect(failed.map(({ status }) => status.code)).toEqual(Array(3).fill(SpanStatusCode.ERROR));
    expect(failed.map(({ attributes }) => attributes["error.type"])).toEqual(["error", "permanent", "model_error"]);
  });
});
