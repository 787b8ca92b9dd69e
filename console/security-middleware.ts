import type { MiddlewareHandler } from "hono";
import { HttpError } from "./errors.js";

/** Forbids caching, framing and cross-origin embedding of responses. */
export const setSecurityHeaders: MiddlewareHandler = async (c, next) => {
  c.header("cache-control", "no-store");
  c.header("content-security-policy", "default-src 'none'; frame-ancestors 'none'");
  c.header("cross-origin-resource-policy", "same-origin");
  c.header("referrer-policy", "same-origin");
  c.header("x-content-type-options", "nosniff");
  await next();
};

/** CSRF protection: browsers attach cookies to cross-origin requests too. */
export const rejectCrossOriginWrites: MiddlewareHandler = async (c, next) => {
  if (c.req.method !== "GET" && c.req.method !== "HEAD" && isCrossOrigin(c.req.raw)) {
    throw new HttpError("forbidden", `A ${c.req.method} request must come from the console's own origin.`);
  }
  await next();
};

function isCrossOrigin({ headers, url }: Request): boolean {
  // Prefer Sec-Fetch-Site, which stays valid behind a proxy that rewrites Host.
  const site = headers.get("sec-fetch-site");
  if (site) return site !== "same-origin";
  const origin = headers.get("origin");
  return origin !== null && !(URL.canParse(origin) && new URL(origin).host === new URL(url).host);
}
