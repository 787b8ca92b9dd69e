import type { Client, InDoubtCall } from "../client/index.js";
import { ignoreNotFound, walkRunTree } from "../client/run-tree-events.js";
import type { Approval } from "../protocol/approval.js";
import { type ApprovalRecord, reduceApprovalRecord } from "../protocol/approval-record.js";
import { closingTypes, type RunEvent } from "../protocol/events.js";
import { isJsonEqual } from "../protocol/json.js";
import { promptForVote } from "./approval-prompt.js";
import { formatCompensation, waitForCompensation } from "./compensation.js";
import { exitCodes } from "./exit.js";
import type { ConnectionFlags, JsonFlag } from "./flags.js";
import {
  formatInDoubtCall,
  formatInDoubtWarning,
  formatResolveInstructions,
  formatSuspensionNotice,
} from "./format-in-doubt.js";
import { formatSuspendedCall } from "./format-wait.js";
import { isAwaitingResolution, isInDoubtEvent, readLateResolutions } from "./in-doubt-events.js";
import { colorize, printLine, printStderr, stdoutClosedSignal } from "./output.js";
import { promptForResolution } from "./resolution-prompt.js";
import { toTerminalSafeJson } from "./sanitize.js";
import { formatVoteCommands } from "./suggested-commands.js";
import { Timeline } from "./timeline/timeline.js";
import { WaitHistory } from "./timeline/wait-history.js";

export type WatchFlags = ConnectionFlags & JsonFlag & { full?: boolean };

/**
 * Renders run `id` live. Returns the exit code for its outcome, or `undefined` if `stopSignal` aborts or stdout closes
 * first.
 */
export async function watchRun(
  client: Client,
  id: string,
  flags: WatchFlags,
  { stopSignal, allowPrompt }: { stopSignal: AbortSignal; allowPrompt: boolean },
): Promise<number | undefined> {
  const timeline = new Timeline({ live: true, full: flags.full });
  const signal = AbortSignal.any([stopSignal, stdoutClosedSignal]);
  const shouldPrompt = allowPrompt && !flags.json && process.stdin.isTTY && process.stdout.isTTY;
  const renderedApprovals = new Map<string, ApprovalRecord>();
  const deferredApprovalIds = new Set<string>();
  const waitHistories = new Map<string, WaitHistory>();
  const printMessage = flags.json ? printStderr : printLine;
  const inDoubtEvents: RunEvent[] = [];
  // Tracked from events, so that an interrupted command can list them without a server request.
  let unresolvedCalls: InDoubtCall[] = [];
  let lastRootEvent: RunEvent | undefined;

  async function handleApprovalChange(rendered: ApprovalRecord): Promise<void> {
    const approvalId = rendered.id;
    renderedApprovals.set(approvalId, rendered);
    const approval = await client.approvals.get(approvalId);
    // Stored events are rendered first. Prompt only once the timeline has caught up with a pending approval request.
    if (approval.status !== "pending" || approval.votes.length !== rendered.votes.length) return;
    if (!isJsonEqual(approval.stage, rendered.stage)) return;
    timeline.endLine();
    if (approval.votes.length === 0)
      for (const call of unresolvedCalls.filter((call) => approval.doubts?.some((doubt) => doubt.id === call.id)))
        printMessage(formatResolveInstructions(flags, call));
    if (!shouldPrompt || deferredApprovalIds.has(approvalId) || (await promptForVote(client, approval, signal))) {
      deferredApprovalIds.add(approvalId);
      printVoteCommands(approval, flags);
    }
    if (!flags.json) timeline.showSpinner();
  }

  async function handleInDoubtCall(recordId: string): Promise<void> {
    const call = await client.inDoubtCalls.get(recordId).catch(ignoreNotFound);
    if (!call || call.resolution) return;
    unresolvedCalls.push(call);
    if (!(await isAwaitingResolution(client, call))) return;
    timeline.endLine();
    printMessage(`${formatSuspensionNotice(call)}\n${formatInDoubtCall(call)}`);
    if (!shouldPrompt || (await promptForResolution(client, call, signal)))
      printMessage(formatResolveInstructions(flags, call));
    if (!flags.json) timeline.showSpinner();
  }

  async function handleWait({ runId, callId, wait }: Extract<RunEvent, { type: "tool.suspended" }>): Promise<void> {
    const history = waitHistories.getOrInsert(`${runId}/${callId}`, new WaitHistory());
    history.addWait(wait);
    if (wait.type !== "event" || !history.hasNewTarget) return;
    // Stored events are rendered first, so this wait may have ended.
    const { waits } = await client.run(runId).describe();
    const call = waits.find((call) => call.runId === runId && call.callId === callId);
    if (!call || !isJsonEqual(call.keys, wait.keys)) return;
    timeline.endLine();
    printMessage(formatSuspendedCall(flags, call));
    if (!flags.json) timeline.showSpinner();
  }

  /** `run` must keep its worker until a compensation that the run's end has triggered is done. */
  async function handleCompensation(): Promise<void> {
    const { compensation } = await client.run(id).describe();
    if (!compensation) return;
    printMessage(`\n${formatCompensation(flags, await waitForCompensation(client, compensation, flags, signal))}`);
    unresolvedCalls = await Array.fromAsync(client.inDoubtCalls.list({ runId: id }));
  }

  await walkRunTree(client, id, { follow: true, signal }, async (event) => {
    if (event.runId === id) lastRootEvent = event;
    const isRootClosing = event.runId === id && closingTypes.includes(event.type);
    if (isRootClosing) unresolvedCalls = await Array.fromAsync(client.inDoubtCalls.list({ runId: id }));
    // The closing event must stay the last line of JSON, so it carries the unresolved calls.
    const inDoubtCalls = isRootClosing && unresolvedCalls.length > 0 ? unresolvedCalls : undefined;
    if (flags.json) printLine(toTerminalSafeJson({ ...event, inDoubtCalls }));
    else timeline.renderEvent(event);
    if (isInDoubtEvent(event)) {
      inDoubtEvents.push(event);
      unresolvedCalls = unresolvedCalls.filter((call) => call.id !== event.id);
    }
    if (event.type === "tool.suspended") await handleWait(event);
    if (event.type === "tool.in_doubt") await handleInDoubtCall(event.id);
    if (event.type === "approval.requested") await handleApprovalChange({ ...event.approval, status: "pending" });
    if ((event.type === "approval.voted" && !event.isUncounted) || event.type === "approval.advanced") {
      const rendered = renderedApprovals.get(event.approvalId);
      if (rendered) await handleApprovalChange(reduceApprovalRecord(rendered, event));
    }
  }).finally(() => timeline.endLine());
  if (!flags.json && !signal.aborted)
    for (const event of await readLateResolutions(client, inDoubtEvents)) timeline.renderEvent(event);
  timeline.endLine();
  if (!signal.aborted) await handleCompensation();
  if (unresolvedCalls.length > 0) printMessage(`\n${formatInDoubtWarning(flags, unresolvedCalls)}`);
  const exitCodesByEventType: Record<string, number> = {
    "run.completed": exitCodes.ok,
    "run.failed": exitCodes.failed,
    "run.cancelled": exitCodes.cancelled,
  };
  return exitCodesByEventType[lastRootEvent?.type ?? ""];
}

function printVoteCommands(approval: Approval, flags: WatchFlags): void {
  const printMessage = flags.json ? printStderr : printLine;
  const heading = approval.question ? "Waiting for an answer. To give one" : "Waiting for approval. To vote";
  printMessage(colorize("dim", `${heading} from another terminal:`));
  for (const command of formatVoteCommands(flags, approval)) printMessage(`  ${command}`);
}
