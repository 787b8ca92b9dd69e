import { hash } from "node:crypto";

/** A short hash. Digests are stored, so the algorithm must not change. */
export const getDigest = (text: string): string => hash("sha256", text, "base64url").slice(0, 8);
