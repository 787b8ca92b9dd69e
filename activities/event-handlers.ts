// An agent's `on` handlers, and their concurrency limit.
import { Context } from "@temporalio/activity";
import { ApplicationFailure } from "@temporalio/common";
import type { RunContext } from "../agent/context.js";
import type { Registry } from "../agent/registry.js";
import type { ActivityScope } from "../protocol/activities.js";

type Handlers = Record<string, ((event: unknown, ctx: RunContext) => unknown) | undefined>;

/** A sub-agent inherits the root agent's handlers for the events that need a person. */
export function getEventHandlers(registry: Registry, { agent, rootAgent }: ActivityScope): Handlers {
  const getDeclaredHandlers = (name = ""): [string, unknown][] =>
    Object.entries(registry.agents.get(name)?.options.on ?? {}).filter(([, handler]) => handler);
  const inherited = getDeclaredHandlers(rootAgent).filter(([type]) =>
    /^approval\.|^tool\.(in_doubt|resolved)$/.test(type),
  );
  return Object.fromEntries([...inherited, ...getDeclaredHandlers(agent)]) as Handlers;
}

/** Handlers get a quarter of a worker's slots, so that a mail server that hangs cannot starve model and tool calls. */
export class HandlerSlots {
  private freeSlots: number;

  constructor(concurrency: number) {
    this.freeSlots = Math.ceil(concurrency / 4);
  }

  /** A handler that exceeds its timeout or the worker's shutdown grace time is abandoned, and Temporal retries it. */
  async run(handle: () => unknown): Promise<void> {
    if (this.freeSlots === 0) {
      throw ApplicationFailure.create({ message: "All handler slots are in use.", category: "BENIGN" });
    }
    this.freeSlots--;
    try {
      await Promise.race([handle(), Context.current().cancelled]);
    } finally {
      this.freeSlots++;
    }
  }
}
