export {
  type Agent,
  type AgentOptions,
  agent,
  type DeliveredEvent,
  type HookCall,
  type HookResult,
  type ToolChoice,
} from "./agent/agent.js";
export { type Batch, type BatchContext, type BatchOptions, batch, type EndedJob } from "./agent/batch.js";
export type { CompensationContext, RunContext, Step, ToolContext } from "./agent/context.js";
export { type McpOptions, type McpServer, mcp } from "./agent/mcp.js";
export type { BatchApi, Model, ModelEntry, ModelSettings } from "./agent/model-list.js";
export type { RateLimit } from "./agent/rate-limit.js";
export {
  type Limit,
  type RetryOptions,
  type Tool,
  type ToolOptions,
  type ToolResult,
  tool,
  toolResult,
  type Verification,
} from "./agent/tool.js";
export { type Wait, type WaitTime, waitForAnswer, waitForEvent, waitForTime } from "./agent/wait.js";
export {
  createQuestionTool,
  createSleepTool,
  type QuestionToolOptions,
  type SleepToolOptions,
} from "./agent/wait-tools.js";
export * from "./client/index.js";
export type { Engine } from "./worker/engine.js";
export { createWorker, startEngine } from "./worker/lazy-entry.js";
export type { WorkerOptions } from "./worker/options.js";
export type { Worker } from "./worker/worker.js";
