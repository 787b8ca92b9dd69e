import { formatMissingBatchApiMessage, toBatchApiMillis } from "../protocol/batch-api.js";
import { formatMissingPricingMessage, toStoredBudget } from "../protocol/budget.js";
import { isObject } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { toConcurrency } from "../protocol/job.js";
import { assertKnownOptions, listOptionNames } from "../protocol/options.js";
import { toPriority } from "../protocol/priority.js";
import { fromAi, isAiTool } from "./adapters/ai.js";
import { fromOpenAi, isOpenAiBuiltInTool, isOpenAiTool } from "./adapters/openai.js";
import type { AnyAgent, PlainTool, ToolSource } from "./agent.js";
import type { Batch } from "./batch.js";
import { McpAgentTools } from "./mcp/agent-tools.js";
import { McpToolSource } from "./mcp/tool-source.js";
import type { McpServer } from "./mcp.js";
import { findBatchEntry } from "./model-list.js";
import { declareRateLimit, type NamedRateLimit } from "./rate-limit.js";
import { fromAgent, fromFunction, fromTool, type ResolvedTool, validateName } from "./resolved-tool.js";
import { assertSameLimit, type ResolvedLimit } from "./rules.js";
import type { AnyTool } from "./tool.js";
import { type LoadedAgent, validateAgent } from "./validate-agent.js";

export interface Declarations {
  agents?: readonly AnyAgent[];
  /** Tools that `invoke` may call, besides those of the agents. */
  tools?: readonly AnyTool[];
  batches?: readonly Batch<never>[];
}

type LoadedSource = ResolvedTool | McpToolSource;

const batchOptionNames = listOptionNames<Batch["options"]>({
  name: true,
  agent: true,
  items: true,
  concurrency: true,
  priority: true,
  batchApi: true,
  budget: true,
  onEnd: true,
});

/** The agents, tools and batches that a worker can run, validated and indexed by name. */
export class Registry {
  /** Set by `testEngine`, whose worker alone honours `advanceTime`. Resolves once every workflow has been signalled. */
  confirmTimeAdvance?: () => Promise<boolean>;
  readonly agents = new Map<string, LoadedAgent>();
  readonly batches = new Map<string, Batch["options"]>();
  /** Of models and tools, by name. */
  readonly rateLimits = new Map<string, NamedRateLimit>();
  /** For the agents that have MCP servers, whose entries in `agents` are replaced when a server's tools change. */
  readonly mcpTools = new Map<string, McpAgentTools>();
  /** A sub-agent has effects only through its tools. Its MCP servers count as writes unless their `effect` is "read". */
  private readonly readOnlyAgents = new Set<string>();
  private readonly workerTools = new Map<string, AnyTool>();
  private readonly toolsByName = new Map<string, Set<AnyTool>>();
  private readonly loadedTools = new Map<AnyTool, ResolvedTool>();
  /** By limit name: its first declaration. */
  private readonly declaredLimits = new Map<string, { tool: string; limit: ResolvedLimit }>();
  private readonly mcpSources = new Map<McpServer, McpToolSource>();

  /** Throws a `PerdureError` for the first invalid declaration. `testEngine` passes `overrideAgentOptions`. */
  static async load(
    declarations: Declarations,
    overrideAgentOptions?: Registry["overrideAgentOptions"],
  ): Promise<Registry> {
    const registry = new Registry(overrideAgentOptions);
    for (const [index, agent] of [...(declarations.agents ?? [])].entries()) {
      assertKind(agent, "agent", `agents[${index}]`);
      await registry.addAgent(agent);
    }
    for (const batch of declarations.batches ?? []) await registry.addBatch(batch);
    for (const [index, tool] of [...(declarations.tools ?? [])].entries()) {
      assertKind(tool, "tool", `tools[${index}]`);
      registry.addTool(tool);
    }
    // Not awaited, so that a server that hangs delays only the agents that need it.
    for (const source of registry.mcpSources.values()) void source.refresh(0);
    return registry;
  }

  private constructor(
    private readonly overrideAgentOptions: (options: AnyAgent["options"]) => AnyAgent["options"] = (options) => options,
  ) {}

  /** Finds the tool `name` of `agent`. For a run that `invoke` started on a tool, `agent` equals `name`. */
  findTool(agent: string, name: string): ResolvedTool | undefined {
    const loaded = this.agents.get(agent);
    if (loaded) return loaded.tools.get(name);
    // If a deploy removed the agent, its pending calls must not run without its hooks.
    if (agent !== name) return undefined;
    // If two agents have different tools with this name, it is ambiguous unless the worker's `tools` lists one.
    const [firstMatch, secondMatch] = this.toolsByName.get(name) ?? [];
    const tool = this.workerTools.get(name) ?? (secondMatch ? undefined : firstMatch);
    return tool && this.loadedTools.get(tool);
  }

  /** Waits for every MCP server's tools, and throws a `PerdureError` for the first problem with them. */
  async validateMcpServers(): Promise<void> {
    await Promise.all(this.mcpSources.values().map((source) => source.assertUsable()));
    for (const agentTools of this.mcpTools.values()) {
      const problem = agentTools.loadTools();
      if (problem) throw new PerdureError("invalid", problem);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.mcpSources.values()].map((server) => server.close()));
  }

  private async addAgent(agent: AnyAgent): Promise<LoadedAgent> {
    const existing = this.agents.get(agent.name);
    if (existing?.source === agent) return existing;
    const { tools: sources = [] } = agent.options;
    if (!Array.isArray(sources)) {
      const fix = "Write `tools: [lookup]`, or `tools: [{ weather }]` for tools from `ai`.";
      throw new PerdureError(
        "invalid",
        `Agent "${agent.name}" needs an array as \`tools\`; received ${typeof sources}. ${fix}`,
      );
    }
    const loadedSources: LoadedSource[] = [];
    for (const [index, source] of sources.entries())
      loadedSources.push(...(await this.loadToolSource(source, agent.name, index)));
    if (this.agents.has(agent.name))
      throw new PerdureError("invalid", `Two different agents are named "${agent.name}". Rename one.`);
    const options = this.overrideAgentOptions(agent.options);
    const servers = loadedSources.filter((source) => source instanceof McpToolSource);
    const load = (tools: ResolvedTool[]): LoadedAgent => {
      // A constant `toolChoice` may need a tool that is not listed yet. No turn starts until it is.
      const isComplete = servers.every(({ list }) => list);
      const loaded = validateAgent(
        agent,
        isComplete ? options : { ...options, toolChoice: undefined },
        tools,
        this.agents,
      );
      for (const { rateLimit } of loaded.models) declareRateLimit(this.rateLimits, rateLimit);
      this.agents.set(agent.name, loaded);
      return loaded;
    };
    if (servers.length > 0) this.mcpTools.set(agent.name, new McpAgentTools(loadedSources, load));
    const effects = loadedSources.map((source) => (source instanceof McpToolSource ? source.options : source).effect);
    if (effects.every((effect) => effect === "read")) this.readOnlyAgents.add(agent.name);
    return load(loadedSources.filter((source): source is ResolvedTool => !(source instanceof McpToolSource)));
  }

  private async addBatch({ name, options }: Batch<never>): Promise<void> {
    validateName(name, "The batch");
    assertKnownOptions(options, batchOptionNames, `Batch "${name}"`);
    if ((this.batches.get(name) ?? options) !== options)
      throw new PerdureError("invalid", `Two batches are named "${name}". Rename one.`);
    if (typeof options.items !== "function")
      throw new PerdureError(
        "invalid",
        `Batch "${name}" needs \`items\`: a function that yields them; received ${typeof options.items}.`,
      );
    assertKind(options.agent, "agent", `The \`agent\` of batch "${name}"`);
    const { unpriced, models } = await this.addAgent(options.agent);
    if (toStoredBudget(options.budget).usd && unpriced)
      throw new PerdureError("invalid", formatMissingPricingMessage(unpriced));
    toConcurrency(options.concurrency);
    toPriority(options.priority);
    if (toBatchApiMillis(options.batchApi) && !findBatchEntry(models))
      throw new PerdureError("invalid", formatMissingBatchApiMessage(options.agent.name));
    this.batches.set(name, options);
  }

  private addTool(tool: AnyTool): void {
    if (this.agents.has(tool.name) || (this.workerTools.get(tool.name) ?? tool) !== tool) {
      throw new PerdureError(
        "invalid",
        `Tool "${tool.name}" shares its name with an agent or another tool. Rename one.`,
      );
    }
    this.workerTools.set(tool.name, tool);
    this.loadTool(tool);
  }

  private loadTool(tool: AnyTool): ResolvedTool {
    const loaded = this.loadedTools.getOrInsertComputed(tool, fromTool);
    declareRateLimit(this.rateLimits, loaded.rateLimit);
    for (const limit of loaded.limits ?? []) {
      const declaration = { tool: tool.name, limit };
      assertSameLimit(this.declaredLimits.getOrInsert(limit.name, declaration), declaration);
    }
    this.toolsByName.getOrInsert(tool.name, new Set()).add(tool);
    return loaded;
  }

  private async loadToolSource(source: ToolSource, agentName: string, index: number): Promise<LoadedSource[]> {
    const value: unknown = source;
    if (typeof value === "function") return [fromFunction(value as PlainTool)];
    const kind = isObject(value) && value.kind;
    if (kind === "tool") return [this.loadTool(value as AnyTool)];
    if (kind === "agent") {
      const { source: subAgent } = await this.addAgent(value as AnyAgent);
      return [fromAgent(subAgent, this.readOnlyAgents.has(subAgent.name) ? "read" : "write")];
    }
    if (kind === "mcp")
      return [this.mcpSources.getOrInsertComputed(value as McpServer, ({ options }) => new McpToolSource(options))];
    if (isOpenAiTool(value)) return [await fromOpenAi(value)];
    if (isAiTool(value)) {
      throw new PerdureError(
        "invalid",
        `Agent "${agentName}" lists a tool from \`ai\`, which has no name. Name it by a key: tools: [{ weather }].`,
      );
    }
    const entries = isObject(value) ? Object.entries(value) : [];
    const builtInTool = [value, ...entries.map(([, tool]) => tool)].find(isOpenAiBuiltInTool);
    if (builtInTool) {
      throw new PerdureError(
        "invalid",
        `Agent "${agentName}" lists "${builtInTool.name}", a built-in tool of \`@openai/agents\` that only its own runner supports. Use the provider tool from \`@ai-sdk/openai\`, as in tools: [{ web_search: openai.tools.webSearch() }].`,
      );
    }
    const pendingTools = entries.flatMap(([name, tool]) => (isAiTool(tool) ? [fromAi(name, tool)] : []));
    if (entries.length > 0 && pendingTools.length === entries.length) return Promise.all(pendingTools);
    await Promise.allSettled(pendingTools);
    throw new PerdureError(
      "invalid",
      `Agent "${agentName}" has a value of type ${typeof value} at tools[${index}], which is not a tool. Declare it with tool().`,
    );
  }
}

function assertKind(value: unknown, kind: "agent" | "tool", parameter: string): void {
  if (isObject(value) && value.kind === kind) return;
  throw new PerdureError("invalid", `${parameter} must be the return value of ${kind}(); received ${typeof value}.`);
}
