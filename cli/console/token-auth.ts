// Access control for the console that the CLI serves.
import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { setCookie } from "hono/cookie";
import { parse } from "hono/utils/cookie";
import { HttpError } from "../../console/errors.js";
import { isLoopback } from "../../protocol/loopback.js";

/** Prevents DNS rebinding, in which another site resolves its host name to 127.0.0.1 to become same-origin. */
export const requireLoopbackHost: MiddlewareHandler = async (c, next) => {
  if (!isLoopback(new URL(c.req.url).hostname)) {
    throw new HttpError("forbidden", "This console accepts requests only for localhost and loopback addresses.");
  }
  await next();
};

const hashToken = (text: string): Buffer => createHash("sha256").update(text).digest();

/** The token in the printed link. It is valid until the process exits. */
export class AccessToken {
  readonly value = randomBytes(24).toString("base64url");

  /** Moves the token from the query string into a cookie. */
  readonly exchangeForCookie: MiddlewareHandler = async (c, next) => {
    if (!this.matches(c.req.query("token"))) return next();
    setCookie(c, getCookieName(c.req.raw), this.value, { httpOnly: true, sameSite: "Lax" });
    return c.redirect("/");
  };

  isPresentIn(request: Request): boolean {
    const bearer = /^Bearer (.+)$/i.exec(request.headers.get("authorization") ?? "")?.[1];
    return this.matches(bearer ?? parse(request.headers.get("cookie") ?? "")[getCookieName(request)]);
  }

  private matches(candidate = ""): boolean {
    return timingSafeEqual(hashToken(candidate), hashToken(this.value));
  }
}

/** Includes the port, because cookies are shared across ports and two consoles would overwrite each other's. */
const getCookieName = (request: Request): string => `perdure-${new URL(request.url).port}`;
