import { tool as aiTool, zodSchema } from "ai";
import { scriptedModel } from "perdure/testing";
import { describe, expect } from "vitest";
import { z } from "zod";
import { createSpyTool, createToolCallResponse, registerAgent, testScenario } from "./scenario.js";

const throwSecret = () => {
  throw new RangeError("SECRET");
};
const cause = { type: "RangeError", message: "SECRET" };
const schemas = {
  refinement: z.object({ code: z.string().refine(throwSecret) }),
  transform: z.object({ code: z.string().transform(async () => throwSecret()) }),
};
const answer = { text: '{"code":"A"}' };

describe.concurrent("an exception's text reaches people, and not the provider", () => {
  const unserializable = z.object({ code: z.string().transform(() => ({ toJSON: throwSecret })) });
  for (const [name, output] of Object.entries({ ...schemas, serialization: unserializable })) {
    testScenario(
      `from an output schema's ${name}`,
      { output, replies: () => answer },
      ({ rawRequests, error, getEvents }) => {
        expect(rawRequests).not.toContain("SECRET");
        expect(getEvents("model.corrected").map(({ error }) => error)).toEqual([cause, cause, cause]);
        expect(error).toMatchObject({ code: "invalid_output", message: expect.stringContaining("RangeError: SECRET") });
      },
    );
  }

  for (const [name, input] of Object.entries(schemas)) {
    testScenario(
      `from an input schema's ${name}`,
      {
        tools: [
          createSpyTool("own", undefined, { input }),
          { adapted: aiTool({ description: "Adapted.", inputSchema: zodSchema(input), execute: () => "fine" }) },
        ],
        replies: [createToolCallResponse(["own", { code: "A" }], ["adapted", { code: "A" }])],
      },
      ({ rawRequests, results }) => {
        expect(rawRequests).not.toContain("SECRET");
        expect(results).toMatchObject(Array(2).fill({ status: "blocked", error: cause }));
      },
    );
  }

  const model = scriptedModel([() => answer]);
  const subAgent = registerAgent({ name: "coder", description: "Codes.", model, output: schemas.refinement });
  testScenario(
    "from a sub-agent's output schema",
    { tools: [subAgent], replies: [createToolCallResponse(["coder", { task: "Go." }])] },
    ({ rawRequests, results }) => {
      expect(rawRequests + JSON.stringify(model.requests)).not.toContain("SECRET");
      expect(results[0].error.message).toContain("SECRET");
    },
  );
});
