import { randomUUID } from "node:crypto";

/** With "missing", `storage` works, but finds no large blob. */
type Fault = "reject" | "hang" | "missing" | undefined;

/** The text of a storage client's error, which Temporal must not store. */
export const SIGNED_URL = "https://bucket.invalid/blob?signature=secret";

/** Returns a unique text that is too large to stay inline. */
export const createLargeText = () => `${randomUUID()} ${"x".repeat(100_000)}`;

/** Creates an in-memory `storage` whose operations reject or never settle while `faults` says so. */
export function createFaultyStorage() {
  const blobs = new Map<string, Uint8Array>();
  const faults: { put?: Fault; get?: Fault } = {};
  const faultCounts = { put: 0, get: 0 };
  async function injectFault(operation: "put" | "get") {
    if (!faults[operation] || faults[operation] === "missing") return;
    faultCounts[operation]++;
    if (faults[operation] === "hang") await new Promise(() => {});
    throw new Error("503 Slow Down");
  }
  return {
    blobs,
    faults,
    faultCounts,
    async put(key: string, bytes: Uint8Array) {
      await injectFault("put");
      blobs.set(key, bytes);
    },
    async get(key: string) {
      await injectFault("get");
      const bytes = blobs.get(key);
      if (bytes && !(faults.get === "missing" && bytes.length > 1000)) return bytes;
      faultCounts.get++;
      throw Object.assign(new Error(`Not found: ${SIGNED_URL}`), { name: "NoSuchKey" });
    },
  };
}

export type FaultyStorage = ReturnType<typeof createFaultyStorage>;

/** Wraps `storage`, so that its gets have `fault` from put number `putNumber` onwards. */
export function failGetsAfterPut(storage: FaultyStorage, putNumber: number, fault: Fault): FaultyStorage {
  let putCount = 0;
  return {
    ...storage,
    put(key, bytes) {
      if (++putCount === putNumber) storage.faults.get = fault;
      return storage.put(key, bytes);
    },
  };
}
