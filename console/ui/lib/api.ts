import type { ErrorResponse } from "../../api/types.js";

/** A failed API request. `status` is 0 when the console could not be reached. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Resolves `path` relative to the page, so that the console works under any base path. */
export const buildApiUrl = (path: string): string =>
  `${location.origin}${location.pathname.replace(/\/?$/, "/")}api/${path}`;

/** A template tag that percent-encodes each value as one path segment. */
export const encodePath = (parts: TemplateStringsArray, ...values: string[]): string =>
  String.raw(parts, ...values.map(encodeURIComponent));

export function toQueryString(values: Record<string, string | number | null | undefined>): string {
  const entries = Object.entries(values).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return entries.length > 0 ? `?${new URLSearchParams(entries)}` : "";
}

export async function fetchJson<T>(path: string, init?: RequestInit): Promise<T> {
  const response = await fetch(buildApiUrl(path), init).catch(() => {
    throw new ApiError(0, "The console cannot be reached.");
  });
  const body = await response.json().catch(() => undefined);
  if (response.ok && body) return body;
  const message = (body as Partial<ErrorResponse> | undefined)?.error?.message;
  throw new ApiError(response.status, message ?? `The console responded with status ${response.status}.`);
}

export const sendJson = <T>(path: string, body: object = {}, method = "POST"): Promise<T> =>
  fetchJson(path, { method, headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/** Makes every `useData` hook refetch. */
export const refreshData = (): boolean => dispatchEvent(new Event("refresh"));
