import { agent, type Client, mcp } from "perdure";
import { scriptedModel } from "perdure/testing";
import { createListedTool, ScriptedMcpServer } from "../tools/fixtures/scripted-mcp-server.js";

const server = new ScriptedMcpServer([createListedTool("pay")]);

/** A scenario whose server is down before the first model request, and again before an approved call. */
export const mcpOutage = {
  async createAgents(): Promise<object[]> {
    server.state = 503;
    const { url } = await server.start();
    const model = scriptedModel([{ calls: [{ name: "pay", args: {} }] }, { text: "Done." }]);
    return [agent({ name: "remote", model, tools: [mcp({ url, approval: true })] })];
  },

  async execute({ client }: { client: Client }): Promise<void> {
    for await (const event of (await client.start("remote", "Begin.")).events()) {
      if (event.type === "run.blocked") server.state = "up";
      if (event.type !== "approval.requested") continue;
      server.state = 503;
      await client.approvals.approve(event.approval.id, { user: { id: "finance-1" }, wait: 120_000 });
    }
    server.stop();
  },
};
