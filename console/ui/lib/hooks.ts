import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { getErrorMessage } from "../../../protocol/errors.js";
import { type ApiError, fetchJson, refreshData } from "./api.js";

export interface LoadState<T> {
  data?: T;
  error?: ApiError;
}

const POLL_INTERVAL_MS = 2500;

interface DataOptions<T> {
  cacheKey?: string;
  /** Polling stops once this returns true. */
  isFinal?: (data: T) => boolean;
}

/** Polls `path` while the tab is visible. The last data is kept after an error, and until `cacheKey` changes. */
export function useData<T>(path: string, { cacheKey = path, isFinal }: DataOptions<T> = {}): LoadState<T> {
  const [state, setState] = useState<LoadState<T> & { cacheKey?: string }>({});
  useLayoutEffect(() => {
    let timer: number | undefined;
    let fetchController = new AbortController();
    const stopPolling = (): void => {
      clearTimeout(timer);
      fetchController.abort();
    };
    const loadData = async (): Promise<void> => {
      stopPolling();
      fetchController = new AbortController();
      const { signal } = fetchController;
      const startedAt = Date.now();
      const result = await fetchJson<T>(path, { signal }).then(
        (data) => ({ data, error: undefined }),
        (error: ApiError) => ({ error }),
      );
      if (signal.aborted) return;
      setState((previous) => ({ ...(previous.cacheKey === cacheKey && previous), ...result, cacheKey }));
      if (!result.error && isFinal?.(result.data)) return;
      // Poll less often when responses are slow.
      timer = window.setTimeout(
        loadIfVisible,
        Math.max(POLL_INTERVAL_MS, Math.min(30_000, 5 * (Date.now() - startedAt))),
      );
    };
    const loadIfVisible = (): unknown => document.hidden || loadData();
    const listenerController = new AbortController();
    for (const type of ["refresh", "visibilitychange"]) addEventListener(type, loadIfVisible, listenerController);
    void loadData();
    return () => {
      listenerController.abort();
      stopPolling();
    };
  }, [path, cacheKey]);
  return state.cacheKey === cacheKey ? state : {};
}

export interface Action {
  isPending: boolean;
  error?: string;
  runAction(action: () => Promise<unknown>): Promise<void>;
}

/** Runs one user-triggered mutation at a time, and keeps its error message for display. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "runAction">>({ isPending: false });
  const isRunning = useRef(false);
  async function runAction(action: () => Promise<unknown>): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isPending: true });
    const error = await action().then(() => undefined, getErrorMessage);
    isRunning.current = false;
    setState({ isPending: false, error });
    refreshData();
  }
  return { ...state, runAction };
}

/** Registers single-key shortcuts. They are disabled while a text field has focus or a dialog is open. */
export function useShortcuts(handlers: Record<string, (() => unknown) | false | undefined>): void {
  useLayoutEffect(() => {
    const handleKeyDown = (event: KeyboardEvent): void => {
      const isTyping = (event.target as Element).matches("input:not([type=checkbox]), textarea, select");
      const handler = handlers[event.key];
      if (!handler || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      if (document.querySelector("dialog[open]")) return;
      event.preventDefault();
      handler();
    };
    addEventListener("keydown", handleKeyDown);
    return () => removeEventListener("keydown", handleKeyDown);
  });
}

/** Returns the current time, and re-renders every `intervalMs`. An interval of 0 disables the timer. */
export function useNow(intervalMs: number): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    if (!intervalMs) return;
    const timer = setInterval(() => setTick(Date.now()), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return Date.now();
}
