import { setTimeout as sleep } from "node:timers/promises";
import { file, image, toolResult } from "perdure";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { providerNames } from "../support/provider/wire-formats.js";
import { createSpyTool, createToolCallResponse, engine, observeRun, testScenario } from "./scenario.js";

const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const pdf = Buffer.from("%PDF-1.4 an invoice");
const pngImage = image({ data: png, mediaType: "image/png" });
const csv = file({ data: Buffer.from("id,cents\nA-1,4200"), mediaType: "text/csv", filename: "orders.csv" });
const archive = file({ data: Buffer.from("PK archive"), mediaType: "application/zip" });
const circularObject: any = {};
circularObject.self = circularObject;

describe.concurrent("a tool's return value", () => {
  const fileLikeRecord = { type: "file", data: "plain words", mediaType: "text/plain", id: 7 };
  const cases: [string, unknown, string, unknown][] = [
    ["a string", "shipped", "ok", "shipped"],
    ["JSON", { cents: 1, tags: ["a"] }, "ok", '{"cents":1,"tags":["a"]}'],
    ["an array of strings", ["a", "b"], "ok", '["a","b"]'],
    ["null", null, "ok", "null"],
    ["undefined", undefined, "ok", expect.stringContaining("returned nothing")],
    ["blank text", " \n", "ok", expect.stringContaining("returned nothing")],
    ["a Date", new Date(0), "ok", "1970-01-01T00:00:00.000Z"],
    ["a BigInt", { cents: 2n ** 64n }, "ok", '{"cents":"18446744073709551616"}'],
    ["a Map and a Set", new Map([["ids", new Set([1])]]), "ok", '{"ids":[1]}'],
    ["a circular object", circularObject, "error", "The tool ran, but what it returned cannot be stored as JSON."],
    ["a lone surrogate", "cut 😀".slice(0, -1), "ok", "cut \ufffd"],
    ["a data: URI", `data:image/png;base64,${png}`, "ok", `data:image/png;base64,${png}`],
    ["a record that looks like a file", fileLikeRecord, "ok", JSON.stringify(fileLikeRecord)],
    ["isError", toolResult({ content: "No such order.", isError: true }), "error", "No such order."],
  ];
  testScenario(
    "of any type is serialized for the model after one execution",
    {
      tools: cases.map(([, value], index) => createSpyTool(`t${index}`, () => value, { effect: "read" })),
      replies: [createToolCallResponse(...cases.map((_, index) => `t${index}`))],
    },
    ({ statuses, toolResultTexts, getExecutions }) => {
      const actual = cases.map(([name], index) => [
        name,
        statuses[index],
        toolResultTexts[index],
        getExecutions(`t${index}`).length,
      ]);
      expect(actual).toEqual(cases.map(([name, , status, text]) => [name, status, text, 1]));
    },
  );

  testScenario(
    "keeps its content if only its ui is not serializable",
    {
      tools: [createSpyTool("pay", () => toolResult({ content: "Paid.", ui: circularObject }))],
      replies: [createToolCallResponse("pay")],
    },
    ({ results }) =>
      expect(results).toMatchObject([
        { status: "ok", content: "Paid.", error: { message: expect.stringContaining("`ui`") } },
      ]),
  );

  const secondCompleted = Promise.withResolvers<void>();
  testScenario(
    "is paired with its call, regardless of completion order",
    {
      tools: [
        createSpyTool("first", () => secondCompleted.promise.then(() => "one")),
        createSpyTool("second", () => "two"),
      ],
      replies: [createToolCallResponse("first", "second")],
      onEvent: (event) => event.type === "tool.completed" && secondCompleted.resolve(),
    },
    ({ toolResultTexts, getEvents }) => {
      expect(getEvents("tool.completed").map((event) => event.name)).toEqual(["second", "first"]);
      expect(toolResultTexts).toEqual(["one", "two"]);
    },
  );
});

describe.concurrent.each(providerNames)("with %s", (provider) => {
  testScenario(
    "ui and exception messages appear in events, but are not sent to the provider",
    {
      provider,
      tools: [
        createSpyTool("lookup", () => toolResult({ content: "Shipped.", ui: { card: "SECRET-ui" } })),
        createSpyTool("broken", () => Promise.reject(new RangeError("SECRET-password"))),
      ],
      replies: [createToolCallResponse("lookup", "broken")],
    },
    ({ results, toolResultTexts, rawRequests }) => {
      expect(results).toMatchObject([
        { status: "ok", content: "Shipped.", ui: { card: "SECRET-ui" } },
        { status: "error", error: { type: "RangeError", message: "SECRET-password" } },
      ]);
      expect(toolResultTexts).toEqual(["Shipped.", expect.stringContaining("internal error")]);
      expect(rawRequests).not.toContain("SECRET");
    },
  );

  testScenario(
    "images, PDFs and text files in the input and in results are sent to the model",
    {
      provider,
      input: ["Check these.", pngImage, file({ data: pdf, mediaType: "application/pdf", filename: "a.pdf" }), csv],
      tools: [createSpyTool("chart", () => toolResult({ content: ["A chart:", pngImage, csv, archive] }))],
      replies: [createToolCallResponse("chart")],
    },
    ({ requests: [first, second], output }) => {
      const countOccurrences = ({ raw }, text) => raw.split(text).length - 1;
      const texts = second.messages.flatMap((message) => message.texts ?? []).join("\n");
      expect(output).toBe("Done.");
      expect([
        countOccurrences(first, png),
        countOccurrences(second, png),
        countOccurrences(first, pdf.toString("base64")),
      ]).toEqual([1, 2, 1]);
      expect(texts).not.toContain(png);
      expect(countOccurrences(second, "A-1,4200")).toBe(2);
      expect(texts).toContain("(application/zip) was left out");
    },
  );
});

describe.concurrent("attachments", () => {
  testScenario(
    "an unsupported media type fails the answer, and a session continues without the file",
    { input: ["Read this.", archive], replies: [] },
    async ({ error, requests, run }) => {
      expect(error).toMatchObject({ code: "model_error", message: expect.stringContaining("images and PDF") });
      expect(requests).toEqual([]);
      const session = engine.client.session((await run.describe()).agent, "with-archive");
      await expect((await session.send(["Read this.", archive])).result()).rejects.toThrow("images and PDF");
      expect((await (await session.send("Never mind.")).result()).output).toBe("Done.");
      await session.close();
    },
  );

  it.each(["chart.png", "https://example.com/a", `data:image/png;base64,${png}`, "some words", ""])(
    "rejects %j as image data",
    (data) => expect(() => image({ data, mediaType: "image/png" })).toThrow("needs bytes or base64"),
  );

  it("converts base64url to standard base64", () =>
    expect(image({ data: "-_8", mediaType: "image/png" }).data).toBe("+/8="));
});

describe.concurrent("a tool's context", () => {
  const user = { id: "clerk-1", roles: ["support"] };
  testScenario(
    "contains the run ID, user, context and deps, and is not part of the input schema",
    {
      startOptions: { id: "with-context", user, context: { tenant: "north" } },
      instructions: (ctx) => `Serve ${ctx.context.tenant} for ${ctx.user.id}; ${ctx.deps.ledger.size} order.`,
      tools: [
        createSpyTool("balance", ({ id }, ctx) => ctx.deps.ledger.get(id), {
          input: z.object({ id: z.string(), currency: z.string().default("EUR") }),
        }),
      ],
      replies: [createToolCallResponse(["balance", { id: "A-1" }], ["balance", { id: "A-1", currency: "USD" }])],
    },
    ({ getExecutions, toolResultTexts, requests, results }) => {
      const [[args, ctx], [, secondCtx]] = getExecutions("balance").toSorted(([a], [b]) =>
        a.currency.localeCompare(b.currency),
      );
      expect(args).toEqual({ id: "A-1", currency: "EUR" });
      expect(ctx).toMatchObject({ runId: "with-context", user, context: { tenant: "north" }, attempt: 1 });
      expect([ctx.callId, secondCtx.callId].sort()).toEqual(results.map((result) => result.callId));
      expect(ctx.idempotencyKey).not.toBe(secondCtx.idempotencyKey);
      expect(toolResultTexts).toEqual(["4200", "4200"]);
      expect(requests[0].messages[0].texts).toEqual(["Serve north for clerk-1; 1 order."]);
      expect(Object.keys(requests[0].tools[0].schema.properties)).toEqual(["id", "currency"]);
    },
  );

  const progressReceived = Promise.withResolvers<void>();
  testScenario(
    "sends progress to subscribers, and never stores it",
    {
      tools: [
        createSpyTool("import_rows", async (_, ctx) => {
          ctx.progress(circularObject);
          ctx.progress({ rows: 10 });
          await progressReceived.promise;
        }),
      ],
      replies: [createToolCallResponse("import_rows")],
      onEvent: (event) => event.type === "tool.progress" && event.data.rows === 10 && progressReceived.resolve(),
    },
    async ({ statuses, run }) => {
      expect(statuses).toEqual(["ok"]);
      expect((await observeRun(run)).getEvents("tool.progress")).toEqual([]);
    },
  );
});

testScenario(
  "a read that just exceeds the local activity time limit has tool.completed no earlier than tool.started",
  {
    tools: [createSpyTool("borderline", () => sleep(255), { effect: "read" })],
    replies: [createToolCallResponse("borderline")],
  },
  ({ getEvents, results }) => {
    expect(Date.parse(results[0].at)).toBeGreaterThanOrEqual(Date.parse(getEvents("tool.started")[0].at));
  },
);
