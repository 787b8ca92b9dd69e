// The route is in the URL fragment, so the server serves a single document under any base path.
import { useLayoutEffect, useState } from "preact/hooks";
import { toQueryString } from "./api.js";

export type View = "inbox" | "runs" | "batches" | "schedules" | "keys" | "limits";

export interface Route {
  view: string;
  id?: string;
  params: Record<string, string | undefined>;
}

export const buildHref = (view: View, id?: string, params: Route["params"] = {}): string =>
  `#/${view}${id ? `/${encodeURIComponent(id)}` : ""}${toQueryString(params)}`;

/** Changes the route synchronously. With `replace`, it overwrites the current history entry. */
export function navigate(href: string, { replace = false } = {}): void {
  history[replace ? "replaceState" : "pushState"](null, "", href);
  dispatchEvent(new Event("hashchange"));
}

function parseRoute(): Route {
  const [, view, id, search] = /^#\/([^/?]*)\/?([^?]*)(.*)$/.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, URLSearchParams does not throw on a truncated escape sequence.
  const decoded = new URLSearchParams(`id=${id ?? ""}`).get("id");
  return { view: view || "inbox", id: decoded || undefined, params: Object.fromEntries(new URLSearchParams(search)) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(parseRoute);
  useLayoutEffect(() => {
    const updateRoute = (): void => setRoute(parseRoute());
    addEventListener("hashchange", updateRoute);
    return () => removeEventListener("hashchange", updateRoute);
  }, []);
  return route;
}
