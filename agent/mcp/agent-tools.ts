import { getErrorMessage } from "../../protocol/errors.js";
import type { ResolvedTool } from "../resolved-tool.js";
import type { LoadedAgent } from "../validate-agent.js";
import type { McpToolList } from "./tool-definitions.js";
import { McpToolSource } from "./tool-source.js";

/** Many servers do not announce changes. */
const MAX_LIST_AGE_MS = 60_000;

/** Keeps an agent's tools equal to its own tools and the latest lists of its MCP servers. */
export class McpAgentTools {
  private readonly servers: McpToolSource[];
  private loadedLists: (McpToolList | undefined)[] = [];
  private validationProblem?: string;

  /** `load` validates the agent with `tools`, and replaces it in the registry. */
  constructor(
    private readonly sources: (ResolvedTool | McpToolSource)[],
    private readonly load: (tools: ResolvedTool[]) => LoadedAgent,
  ) {
    this.servers = sources.filter((source) => source instanceof McpToolSource);
  }

  /** Resolves with why the model cannot be called, if it cannot. An unavailable server's last list will do. */
  async prepareTurn(): Promise<string | undefined> {
    const problems = await Promise.all(this.servers.map((server) => server.refresh(MAX_LIST_AGE_MS)));
    this.loadTools();
    return problems.find((_, index) => !this.servers[index]?.list) ?? this.validationProblem;
  }

  /**
   * Resolves with why a call of the tool `name` cannot start, if it cannot. The tools are listed directly before a call
   * that has an effect, which would be in doubt if it were sent to a server that hangs, or to the proxy of one that is down.
   */
  async prepareCall(name: string): Promise<string | undefined> {
    if (this.sources.some((source) => !(source instanceof McpToolSource) && source.name === name)) return undefined;
    const findTool = ({ list }: McpToolSource): ResolvedTool | undefined =>
      list?.tools.find((tool) => tool.name === name);
    const owner = this.servers.find(findTool);
    const maxAgeMs = owner && findTool(owner)?.effect === "read" ? MAX_LIST_AGE_MS : 0;
    const candidates = owner ? [owner] : this.servers;
    const problems = await Promise.all(candidates.map((server) => server.refresh(maxAgeMs)));
    this.loadTools();
    const ownerIndex = candidates.findIndex(findTool);
    return (ownerIndex === -1 ? problems.find(Boolean) : problems[ownerIndex]) ?? this.validationProblem;
  }

  /** Why the agent's tools are invalid, for example because two servers now list the same name. */
  loadTools(): string | undefined {
    const lists = this.servers.map(({ list }) => list);
    if (lists.some((list, index) => list !== this.loadedLists[index])) {
      this.loadedLists = lists;
      try {
        this.load(
          this.sources.flatMap((source) => (source instanceof McpToolSource ? (source.list?.tools ?? []) : source)),
        );
        this.validationProblem = undefined;
      } catch (error) {
        this.validationProblem = getErrorMessage(error);
      }
    }
    return this.validationProblem;
  }
}
