import { beforeAll, describe, expect, it } from "vitest";
import { createCertificate } from "../production/tls-gateway.js";
import { getFixturePath, runFixture } from "./support.js";

const { cert, key } = createCertificate("localhost");

describe.each([
  ["HTTP/1.1", []],
  ["HTTP/2", [cert, key]],
])("fetch's default timeouts over %s", (_protocol, args) => {
  let outcomes: Record<string, unknown>;
  beforeAll(async () => {
    const execArgv = ["--import", getFixturePath("accelerate-fetch-timers.js")];
    outcomes = await runFixture("slow-responses.js", { args, execArgv, env: { NODE_EXTRA_CA_CERTS: cert } });
  });

  it("do not end a model call", () => {
    expect(outcomes).toMatchObject({ model: "model", modelRequestCount: 1 });
  });

  it("do not end a request within its tool's timeout", () => {
    expect(outcomes).toMatchObject({ headers: "headers", body: "slow body", read: "headers", thread: "headers" });
    expect(outcomes).toMatchObject({ mcp: "mcp", defaultDispatcher: "headers" });
  });

  it("end the request of a timed-out body that ignores its signal", () => {
    expect(outcomes).toMatchObject({ timedOut: "timeout", timedOutBody: "UND_ERR_HEADERS_TIMEOUT" });
  });

  it("still apply outside activities, through the same global dispatcher", () => {
    expect(outcomes).toMatchObject({ outsideActivity: "UND_ERR_HEADERS_TIMEOUT", isGlobalDispatcherKept: true });
  });

  it("are not extended on a dispatcher that sets its own", () => {
    expect(outcomes).toMatchObject({ headersTimeout: "UND_ERR_HEADERS_TIMEOUT", bodyTimeout: "UND_ERR_BODY_TIMEOUT" });
  });
});
