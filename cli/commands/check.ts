import { validateArguments } from "../../activities/tool/arguments.js";
import { Registry } from "../../agent/registry.js";
import type { Client } from "../../client/index.js";
import { ignoreNotFound } from "../../client/run-tree-events.js";
import type { Approval } from "../../protocol/approval.js";
import { getUndoName } from "../../protocol/compensation.js";
import { getErrorMessage } from "../../protocol/errors.js";
import { formatCount } from "../../protocol/format.js";
import { formatDefinitions, loadAppDefinitions } from "../app.js";
import { getMissingDataDirectoryMessage, withClient } from "../connection.js";
import { exitCodes } from "../exit.js";
import type { ConnectionFlags, JsonFlag } from "../flags.js";
import { colorize, printJson, printLine } from "../output.js";
import { sanitizeToSingleLine } from "../sanitize.js";
import { printTable } from "../table.js";

/** A call that waits for approval or, if it has no `args`, for the end of a wait. */
type PendingCall = Pick<Approval, "id" | "runId" | "agent" | "root" | "tool"> & Partial<Pick<Approval, "args">>;

type BrokenCall = Omit<PendingCall, "root"> & { problem: string };

export async function checkApp(
  path: string,
  flags: ConnectionFlags & JsonFlag & { offline?: boolean },
): Promise<number> {
  const definitions = await loadAppDefinitions(path);
  const registry = await Registry.load(definitions);
  try {
    await registry.validateMcpServers();
    const findings =
      flags.offline || getMissingDataDirectoryMessage(flags)
        ? undefined
        : await withClient(flags, (client) => validatePendingCalls(client, registry));
    const { waiting, broken = [] } = findings ?? {};
    if (flags.json) {
      const agents = [...registry.agents].map(([name, { tools }]) => ({ name, tools: [...tools.keys()] }));
      printJson({ ok: broken.length === 0, agents, batches: [...registry.batches.keys()], waiting, broken });
    } else {
      printLine(
        `${colorize("green", "✓")} ${sanitizeToSingleLine(`${path} is valid: ${formatDefinitions(definitions)}.`)}`,
      );
      if (waiting !== undefined) printFindings(waiting, broken);
    }
    return broken.length > 0 ? exitCodes.failed : exitCodes.ok;
  } finally {
    await registry.close();
  }
}

async function validatePendingCalls(
  client: Client,
  registry: Registry,
): Promise<{ waiting: number; broken: BrokenCall[] }> {
  let waiting = 0;
  const broken: BrokenCall[] = [];
  for await (const call of listPendingCalls(client)) {
    waiting++;
    const { id, runId, agent, tool, args } = call;
    const problem = await findCallProblem(call, registry).catch(getErrorMessage);
    if (problem) broken.push({ id, runId, agent, tool, args, problem });
  }
  return { waiting, broken };
}

async function* listPendingCalls(client: Client): AsyncGenerator<PendingCall> {
  for await (const approval of client.approvals.list()) if (!approval.question) yield approval;
  for (const status of ["waiting", "paused"] as const) {
    for await (const { id: runId, agent } of client.runs({ status })) {
      const { waits = [] } = (await client.run(runId).describe().catch(ignoreNotFound)) ?? {};
      for (const { callId, tool } of waits.filter((wait) => wait.runId === runId))
        yield { id: `${runId} ${callId}`, runId, agent, tool };
    }
  }
}

async function findCallProblem(
  { agent, root, tool: name, args }: PendingCall,
  registry: Registry,
): Promise<string | undefined> {
  // A compensation's call does not name the agent that made the original call, which may be a sub-agent.
  const isUndone = ({ tools }: { tools: Map<string, unknown> }): boolean =>
    tools.keys().some((tool) => getUndoName(tool) === name);
  if (registry.agents.values().some(isUndone)) return undefined;
  // When a workflow invokes a tool directly, the run's agent name is the tool's name.
  const missingAgent = [root?.agent, agent].find((owner) => owner && owner !== name && !registry.agents.has(owner));
  if (missingAgent) return `The agent "${missingAgent}" no longer exists.`;
  const tool = registry.findTool(agent, name);
  if (!tool) return "The tool no longer exists.";
  if (args === undefined) return undefined;
  const validation = await validateArguments(tool, args);
  return "problem" in validation ? `The arguments no longer fit. ${validation.problem}` : undefined;
}

function printFindings(waiting: number, broken: BrokenCall[]): void {
  if (broken.length === 0) {
    printLine(`${colorize("green", "✓")} ${formatCount(waiting, "waiting call")}, none broken.`);
    return;
  }
  printLine(
    `${colorize("red", "✗")} This code would break ${broken.length} of ${formatCount(waiting, "waiting call")}:\n`,
  );
  printTable(
    ["request", "agent", "tool", "problem"],
    broken.map(({ id, agent, tool, problem }) => [id, agent, tool, problem]),
  );
}
