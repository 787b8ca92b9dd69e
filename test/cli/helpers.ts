import { readFileSync } from "node:fs";
import type { TestContext } from "vitest";
import { type CliFixtureOptions, createCliFixture } from "../support/cli-fixture.js";

export const TEST_APP_SOURCE = readFileSync(new URL("./fixtures/test-app.ts", import.meta.url), "utf8");

/** A CLI fixture whose app.ts is fixtures/test-app.ts, unless `files` overrides it. */
export const createTestProject = (context: TestContext, { files, ...options }: CliFixtureOptions = {}) =>
  createCliFixture(context, { ...options, files: { "app.ts": TEST_APP_SOURCE, ...files } });

/** Builds an input that makes the test app's model return `responses` in order. */
export const createScriptInput = (...responses: object[]) => JSON.stringify(responses);

export const createToolCallResponse = (name: string, args = {}) => ({ calls: [{ name, args }] });
