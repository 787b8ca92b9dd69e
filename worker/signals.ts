// SIGTERM and SIGINT drain every worker in the process. A second signal gets Node's default handling.
const SHUTDOWN_SIGNALS = ["SIGTERM", "SIGINT"] as const;

export interface ShutdownHandler {
  drain(): Promise<void>;
  /**
   * If set, it runs after draining and the signal is then raised again, so that the process exits as it would without
   * Perdure. Ignored if the application has its own listener for the signal.
   */
  beforeExit?(): Promise<void>;
}

const handlers = new Set<ShutdownHandler>();

/** Registers `handler` until the result is disposed. */
export function drainOnSignal(handler: ShutdownHandler): Disposable {
  // Prepended, so that `handleSignal` counts the application's `once` listeners before they are removed.
  for (const signal of SHUTDOWN_SIGNALS)
    if (!process.listeners(signal).includes(handleSignal)) process.prependListener(signal, handleSignal);
  handlers.add(handler);
  return {
    [Symbol.dispose]() {
      handlers.delete(handler);
      if (handlers.size === 0) removeListeners();
    },
  };
}

function removeListeners(): void {
  for (const signal of SHUTDOWN_SIGNALS) process.off(signal, handleSignal);
}

async function handleSignal(signal: NodeJS.Signals): Promise<void> {
  const hasApplicationListener = process.listenerCount(signal) - countSignalExitListeners() > 1;
  const exitHandlers = hasApplicationListener ? [] : [...handlers].filter(({ beforeExit }) => beforeExit);
  // Deferred, because `signal-exit` would kill the process in mid-drain if it found itself the only listener.
  setImmediate(removeListeners);
  await Promise.allSettled([...handlers].map((handler) => handler.drain()));
  await Promise.allSettled(exitHandlers.map((handler) => handler.beforeExit?.()));
  if (exitHandlers.length > 0) process.kill(process.pid, signal);
}

/**
 * The `signal-exit` package, a common transitive dependency, also ends the process only when nothing else listens. If
 * its listeners counted as the application's, each side would defer to the other and the process would never exit.
 */
function countSignalExitListeners(): number {
  const version3Emitter: { count?: number } | undefined = Reflect.get(process, "__signal_exit_emitter__");
  const version4Emitter: { count?: number } | undefined = Reflect.get(globalThis, Symbol.for("signal-exit emitter"));
  return (version3Emitter?.count ?? 0) + (version4Emitter?.count ?? 0);
}
