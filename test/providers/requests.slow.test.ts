// What is sent: options, schemas and reasoning by host and model family, and content that a provider rejects.
import { jsonSchema } from "ai";
import { file, image, toolResult } from "perdure";
import { describe, expect } from "vitest";
import { z } from "zod";
import { SIGNATURE } from "../support/provider/wire-format.js";
import {
  createSpyTool,
  createToolCallResponse,
  doneResponse,
  engine,
  observeRun,
  testScenario,
} from "../tools/scenario.js";

const rejection = { status: 400, body: { error: { message: "Could not process the request." } } };
const hasResult = ({ messages }) => messages.some((message) => message.role === "tool");

describe.concurrent("options", () => {
  for (const [provider, modelId, expected] of [
    ["openai-chat", "gpt-4o", { store: false }],
    ["azure-chat", "my-deployment", { store: false }],
    ["openai-chat", "gemini-2.5-flash", {}],
    ["gateway", "openai/gpt-5", { providerOptions: { openai: { store: false, parallelToolCalls: false } } }],
  ] as const) {
    testScenario(
      `of ${modelId} through ${provider} are those of its family`,
      { provider, modelId, tools: [createSpyTool("pay")], parallelToolCalls: false, replies: [] },
      ({ requests: [{ body }] }) =>
        expect({ store: body.store, providerOptions: body.providerOptions }).toEqual(expected),
    );
  }

  testScenario(
    "under the key azure do not displace the defaults",
    { provider: "azure-responses", settings: { providerOptions: { azure: { user: "a" } } }, replies: [] },
    ({ requests }) => expect(requests[0].body).toMatchObject({ store: false, user: "a" }),
  );

  testScenario(
    "have no cache point for a Bedrock model that would reject it",
    { provider: "bedrock", modelId: "meta.llama3-3-70b-instruct-v1:0", instructions: "Help.", replies: [] },
    ({ rawRequests, output }) => expect([output, rawRequests.includes("cachePoint")]).toEqual(["Done.", false]),
  );
});

describe.concurrent("after a change of tools, reasoning", () => {
  for (const [provider, modelId, isReplayed] of [
    ["anthropic", "claude-fable-5-1", false],
    ["bedrock", "us.anthropic.claude-fable-5-1", false],
    ["gateway", "anthropic/claude-fable-5.1", false],
    ["compatible", "kimi-k2-thinking", true],
    ["compatible", "gemini-3-pro-preview", true],
  ] as const) {
    const reply = { ...createToolCallResponse("pay"), reasoning: "Pay it." };
    testScenario(
      `is ${isReplayed ? "replayed" : "dropped"} for ${modelId} through ${provider}`,
      {
        provider,
        modelId,
        tools: [createSpyTool("pay"), createSpyTool("lookup")],
        activeTools: ({ turn }) => (turn < 3 ? ["pay"] : undefined),
        replies: [reply, reply],
      },
      ({ requests }) => expect(requests.map(({ raw }) => raw.includes(SIGNATURE))).toEqual([false, true, isReplayed]),
    );
  }
});

describe.concurrent("a tool's schema", () => {
  const createJsonSchemaTool = (schema: object) => ({
    find: { inputSchema: jsonSchema(schema), execute: () => "found" },
  });

  testScenario(
    "with a combinator at its root is flattened, and still enforced",
    {
      provider: "anthropic",
      tools: [
        createJsonSchemaTool({
          type: "object",
          definitions: { ean: { properties: { ean: { $ref: "#/anyOf/0/properties/sku" } }, required: ["ean"] } },
          anyOf: [{ properties: { sku: { type: "string" } }, required: ["sku"] }, { $ref: "#/definitions/ean" }],
        }),
      ],
      replies: [createToolCallResponse(["find", {}], ["find", { ean: "1" }])],
    },
    ({ statuses, requests }) => {
      const { properties, $defs, description } = requests[0].tools[0].schema;
      expect(statuses).toEqual(["invalid", "ok"]);
      expect(properties).toEqual({ sku: { type: "string" }, ean: { $ref: "#/$defs/anyOf0/properties/sku" } });
      expect($defs.anyOf0.properties.sku).toEqual({ type: "string" });
      expect(description).toContain('"required":["sku"]');
    },
  );

  for (const [provider, isAliased] of [
    ["anthropic", true],
    ["openai-chat", false],
  ] as const) {
    const args = { "filter[id]": "a", filter_id_: "b", $top: "c" };
    const properties = {
      "filter[id]": { type: "string" },
      filter_id_: {},
      $top: { $ref: "#/properties/filter%5Bid%5D" },
    };
    testScenario(
      `has ${isAliased ? "aliases" : "no aliases"} for unusual property names on ${provider}`,
      {
        provider,
        tools: [createJsonSchemaTool({ type: "object", properties, required: Object.keys(args) })],
        replies({ tools, messages }) {
          const sentArgs = Object.fromEntries(tools[0].schema.required.map((name, index) => [name, "abc"[index]]));
          return messages.length > 1 ? doneResponse : createToolCallResponse(["find", sentArgs]);
        },
      },
      ({ statuses, requests: [, { tools, messages }], getEvents }) => {
        const names = Object.keys(tools[0].schema.properties);
        expect([statuses, getEvents("tool.started")[0].args]).toEqual([["ok"], args]);
        expect([names.includes("$top"), Object.keys(messages[1].calls[0].args)]).toEqual([!isAliased, names]);
        expect(decodeURI(tools[0].schema.properties[names[2]].$ref)).toBe(`#/properties/${names[0]}`);
      },
    );
  }

  testScenario(
    "has its tuples converted to 2020-12, and keeps properties that are named like keywords",
    {
      provider: "anthropic",
      tools: [
        createSpyTool("plot", undefined, {
          input: z.object({ items: z.tuple([z.number(), z.string()]), id: z.string() }),
        }),
      ],
      replies: [createToolCallResponse(["plot", { items: ["a", 1], id: "a" }])],
    },
    ({ statuses, requests }) => {
      expect(statuses).toEqual(["invalid"]);
      expect(requests[0].tools[0].schema.properties).toMatchObject({
        items: { prefixItems: [{ type: "number" }, { type: "string" }] },
        id: { type: "string" },
      });
    },
  );
});

describe.concurrent("content that the provider rejects", () => {
  const createPng = (label: string) =>
    image({
      data: Buffer.from(`\x89PNG\r\n\x1a\n${label}`, "latin1"),
      mediaType: "image/png",
      filename: `${label}.png`,
    });
  const [validImage, invalidImage] = [createPng("valid"), createPng("invalid")];
  const createImageTool = (...content) => createSpyTool("shoot", () => toolResult({ content }));
  const sendMessage = async (run, content) => {
    const session = engine.client.session((await run.describe()).agent, "session");
    return (await session.send(content)).result().then(
      ({ output }) => output,
      ({ code }) => code,
    );
  };

  testScenario(
    "in a result is found, replaced with a note, and not sent again",
    {
      provider: "anthropic",
      tools: [createImageTool(validImage, invalidImage), createSpyTool("pay")],
      replies({ raw, messages }) {
        if (raw.includes(invalidImage.data)) return rejection;
        return (
          [createToolCallResponse("shoot"), createToolCallResponse("pay")][(messages.length - 1) / 2] ?? doneResponse
        );
      },
    },
    ({ output, requests, toolResultTexts, getEvents }) => {
      expect(output).toBe("Done.");
      expect(requests.map(({ raw }) => raw.includes(invalidImage.data))).toEqual([false, true, true, false, false]);
      expect(requests.at(-1).raw).toContain(validImage.data);
      expect(toolResultTexts[0]).toContain('"invalid.png" (image/png) was left out');
      expect(getEvents("model.completed")[1].warnings).toEqual([
        expect.stringMatching(/invalid\.png: Could not process/),
      ]);
    },
  );

  for (const status of [400, 413]) {
    testScenario(
      `with ${status} in the question fails its answer, but neither a retry nor a later message`,
      {
        input: ["Read this.", invalidImage],
        replies: ({ raw }) => (raw.includes(invalidImage.data) ? { ...rejection, status } : doneResponse),
      },
      async ({ error, run, requests }) => {
        expect([error.message, requests.length]).toEqual([expect.stringMatching(/Could not process.*retry/s), 1]);
        await run.retry();
        expect((await observeRun(run)).output).toBe("Done.");
        expect(await sendMessage(run, ["Read this.", invalidImage])).toBe("model_error");
        expect(await sendMessage(run, ["Then this.", validImage])).toBe("Done.");
        expect(requests.at(-1).raw).toContain(validImage.data);
        expect(requests.filter(({ raw }) => raw.includes("Summarise this"))).toEqual([]);
      },
    );
  }

  let isMisconfigured = true;
  testScenario(
    "is not blamed on an attachment if the request fails without it too",
    {
      tools: [createImageTool(validImage)],
      replies: (request) =>
        hasResult(request) ? (isMisconfigured ? rejection : doneResponse) : createToolCallResponse("shoot"),
    },
    async ({ error, run, requests }) => {
      expect([error.message.split("\n")[0], requests.length]).toEqual(["Could not process the request. (HTTP 400)", 3]);
      isMisconfigured = false;
      await run.retry();
      await run.result();
      expect(requests.at(-1).raw).toContain(validImage.data);
    },
  );

  testScenario(
    "is dropped if it is a reasoning signature",
    {
      provider: "openai-responses",
      tools: [createSpyTool("pay")],
      replies: [{ ...createToolCallResponse("pay"), reasoning: "Pay it." }, rejection, createToolCallResponse("pay")],
    },
    ({ output, requests }) =>
      expect([output, requests.map(({ raw }) => raw.includes(SIGNATURE))]).toEqual([
        "Done.",
        [false, true, false, false],
      ]),
  );

  testScenario(
    "is dropped if it is the request for structured output",
    {
      provider: "openai-chat",
      output: z.object({ ok: z.boolean() }),
      replies: [rejection, { text: "{}" }, { text: '{"ok":true}' }],
    },
    ({ output, requests }) =>
      expect([output, requests.map(({ body }) => "response_format" in body)]).toEqual([
        { ok: true },
        [true, false, false],
      ]),
  );

  testScenario(
    "does not include an image's wrong media type, which is corrected",
    { provider: "anthropic", input: [{ ...validImage, mediaType: "image/jpeg" }], replies: [] },
    ({ rawRequests }) => expect(rawRequests).toContain('"media_type":"image/png"'),
  );

  const half = "😀".slice(0, 1);
  testScenario(
    "does not include a lone surrogate anywhere in a request",
    {
      provider: "anthropic",
      input: [half, file({ data: Buffer.from("%PDF"), mediaType: "application/pdf", filename: half })],
      instructions: half,
      tools: [
        createSpyTool("pay", () => half, { description: half, input: z.object({ note: z.string().describe(half) }) }),
      ],
      replies: [{ ...createToolCallResponse(["pay", { note: half, [half]: 1 }]), text: half }],
    },
    ({ output, statuses }) => expect([output, statuses]).toEqual(["Done.", ["ok"]]),
  );
});

describe.concurrent("a text file", () => {
  const data = Buffer.from("Z\xfcrich;\x80120", "latin1");
  for (const [title, attachment, expected] of [
    ["is decoded by its declared charset", file({ data, mediaType: "text/csv; charset=windows-1252" }), "Zürich;€120"],
    [
      "that was stored but does not decode is left out",
      { type: "file", data: data.toString("base64"), mediaType: "text/csv" },
      "left out: it is not valid UTF-8",
    ],
  ] as const) {
    testScenario(title, { input: [attachment], replies: [] }, ({ rawRequests }) =>
      expect(rawRequests).toContain(expected),
    );
  }
});
