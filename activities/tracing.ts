// OpenTelemetry spans under the GenAI conventions. They never hold a prompt, an argument or a result.
import {
  type Attributes,
  type Context,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { LRUCache } from "lru-cache";
import type { Trace } from "../protocol/run.js";

const tracer = trace.getTracer("perdure");

const toParentContext = (parent?: Trace): Context =>
  parent ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true }) : ROOT_CONTEXT;

export function markFailed(span: Span, type: string): void {
  span.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR });
}

export function withSpan<T>(
  operation: "chat" | "execute_tool",
  target: string,
  attributes: Attributes,
  parent: Trace | undefined,
  run: (span: Span) => Promise<T>,
): Promise<T> {
  const kind = operation === "chat" ? SpanKind.CLIENT : SpanKind.INTERNAL;
  const options = { kind, attributes: { "gen_ai.operation.name": operation, ...attributes } };
  return tracer.startActiveSpan(`${operation} ${target}`, options, toParentContext(parent), (span) =>
    run(span).finally(() => span.end()),
  );
}

/** A span cannot move between processes, so a run's ends with the run, or after an hour, or with this worker. */
export class RunSpans {
  private readonly open = new LRUCache<string, Span>({
    max: 10_000,
    ttl: 3_600_000,
    ttlAutopurge: true,
    dispose: (span) => span.end(),
  });

  start(agent: string, attributes: Attributes, parent?: Trace): Trace | undefined {
    const spanAttributes = { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent, ...attributes };
    const span = tracer.startSpan(`invoke_agent ${agent}`, { attributes: spanAttributes }, toParentContext(parent));
    const { traceId, spanId, traceFlags } = span.spanContext();
    if (span.isRecording()) this.open.set(spanId, span);
    return trace.isSpanContextValid(span.spanContext()) ? { traceId, spanId, traceFlags } : undefined;
  }

  end(spanId: string, errorCode?: string): void {
    const span = this.open.get(spanId);
    if (span && errorCode) markFailed(span, errorCode);
    this.open.delete(spanId);
  }

  close(): void {
    this.open.clear();
  }
}
