import { expect, it } from "vitest";
import { createCliFixture } from "../support/cli-fixture.js";
import { startBatchServer } from "../support/provider/batch-server.js";

it("perdure batch --batch-api answers the rows from a batch", async (context) => {
  using server = await startBatchServer("openai-responses", { reply: () => ({ text: "Done." }) });
  const app = `import createOptions from ${JSON.stringify(new URL("./app.js", import.meta.url))};
    export const [auditor] = createOptions({ variant: "${server.baseURL}" }).agents;`;
  const { runCli } = createCliFixture(context, { files: { "app.js": app, "rows.csv": "id,team\n1,sales\n2,legal\n" } });
  const result = await runCli("batch", "app.js", "rows.csv", "--batch-api", "8 hours");
  expect(result).toMatchObject({ code: 0, stderr: expect.stringMatching(/2 completed.*\$2\.00/) });
  expect(server.directBodies).toEqual([]);
});
