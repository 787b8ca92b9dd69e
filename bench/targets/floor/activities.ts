import type { LanguageModelV4, LanguageModelV4Prompt } from "@ai-sdk/provider";
import { instructions, recordTool } from "../../workload/agent.js";
import { type Call, fetchRecord, type Reply } from "../../workload/mock-responses.js";

export interface Activities {
  initializeRun(runId: string, prompt: string): Promise<void>;
  callModel(runId: string): Promise<Reply>;
  callTools(runId: string, calls: Call[]): Promise<string[]>;
}

/** Every reply and result is stored in history, but a conversation is kept only in memory and cannot be recovered. */
export function createActivities(model: LanguageModelV4): Activities {
  const conversations = new Map<string, LanguageModelV4Prompt>();
  const getConversation = (runId: string): LanguageModelV4Prompt => conversations.getOrInsert(runId, []);
  return {
    async initializeRun(runId, prompt) {
      getConversation(runId).push(
        { role: "system", content: instructions },
        { role: "user", content: [{ type: "text", text: prompt }] },
      );
    },
    async callModel(runId) {
      const { content } = await model.doGenerate({ prompt: getConversation(runId) });
      const calls = content.filter((part) => part.type === "tool-call");
      getConversation(runId).push({ role: "assistant", content: calls });
      if (calls.length > 0)
        return { calls: calls.map((call) => ({ id: call.toolCallId, args: JSON.parse(call.input) })) };
      conversations.delete(runId);
      return { text: content.map((part) => (part.type === "text" ? part.text : "")).join("") };
    },
    async callTools(runId, calls) {
      return calls.map(({ id, args }) => {
        const value = fetchRecord(recordTool.input.parse(args));
        getConversation(runId).push({
          role: "tool",
          content: [
            { type: "tool-result", toolCallId: id, toolName: recordTool.name, output: { type: "text", value } },
          ],
        });
        return value;
      });
    },
  };
}
