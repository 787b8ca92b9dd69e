import type { RunEvent } from "../../protocol/events.js";
import { formatWait } from "../format-wait.js";
import { sanitizeToSingleLine, toTerminalSafeJson } from "../sanitize.js";
import { formatEvent, type TimelineEntry } from "./format-event.js";
import { PollCollapser } from "./poll-collapser.js";
import { TerminalWriter } from "./terminal-writer.js";

interface RunDisplayState {
  depth: number;
  startedAt: string;
  /** The model's text in the current turn: all that was received, and the prefix that was printed. */
  receivedText: string;
  printedText: string;
  /** The text of the last `model.completed` event. */
  lastCompletedText: string;
  /** A compensation has no output to print. */
  isCompensation?: true;
}

/** Renders the events of a run and its sub-agents. */
export class Timeline {
  private readonly writer = new TerminalWriter();
  private readonly polls = new PollCollapser();
  private readonly runs = new Map<string, RunDisplayState>();
  private readonly activeCalls = new Map<string, { name: string; startedAt: string; note?: string }>();
  /** The run whose model text is in the open paragraph. */
  private streamingRun?: RunDisplayState;
  private isPaused = false;

  constructor(private readonly options: { live: boolean; full?: boolean }) {}

  renderEvent(event: RunEvent): void {
    const run = this.getRunState(event);
    const callKey = `${event.runId}/${"approval" in event ? event.approval.callId : "callId" in event && event.callId}`;
    const startedAt = this.activeCalls.get(callKey)?.startedAt ?? run.startedAt;
    this.trackActivity(event, callKey);
    if (event.type === "text.reset") run.receivedText = "";
    if (event.type === "text.delta") {
      run.receivedText += event.text;
      // Hold back the last word: it may be incomplete, and wrapping depends on its full length.
      this.renderModelText(run, event.at, run.receivedText.replace(/\S{1,20}$/, ""));
    }
    if (event.type === "model.completed") {
      this.renderModelText(run, event.at, event.text, true);
      Object.assign(run, { receivedText: "", printedText: "", lastCompletedText: event.text });
      this.endLine();
    }
    if (event.type === "compensation.completed") run.isCompensation = true;
    if (event.type === "run.completed" && !run.isCompensation && event.output !== run.lastCompletedText) {
      const output = typeof event.output === "string" ? event.output : toTerminalSafeJson(event.output, 2);
      this.renderModelText(run, event.at, output, true);
    }
    const { live, full = false } = this.options;
    const entry = formatEvent(event, { startedAt, full });
    const entries = full ? [entry] : this.polls.selectEntries(event, callKey, entry);
    for (const selected of entries) if (selected) this.renderEntry(selected, run.depth, event.at);
    if (live && !this.streamingRun) this.showSpinner();
  }

  /** Shows a spinner labelled with the active tool calls, until the next event. */
  showSpinner(): void {
    const callLabels = [...this.activeCalls.values()].map(({ name, note }) => (note ? `${name} ${note}` : name));
    this.writer.showSpinner(this.isPaused ? "paused" : sanitizeToSingleLine(callLabels.join(", ")) || "thinking");
  }

  /** Moves the cursor to an empty line, so that other code can write to stdout. */
  endLine(): void {
    this.writer.endLine();
    this.streamingRun = undefined;
  }

  private getRunState(event: RunEvent): RunDisplayState {
    const parent = event.type === "run.started" && event.parentId ? this.runs.get(event.parentId) : undefined;
    const initialState = {
      depth: parent ? parent.depth + 1 : 0,
      startedAt: event.at,
      receivedText: "",
      printedText: "",
      lastCompletedText: "",
    };
    const run = this.runs.get(event.runId) ?? initialState;
    this.runs.set(event.runId, run);
    return run;
  }

  private trackActivity(event: RunEvent, callKey: string): void {
    const call = this.activeCalls.get(callKey);
    if (event.type === "tool.started") this.activeCalls.set(callKey, { name: event.name, startedAt: event.at });
    if (event.type === "tool.completed") this.activeCalls.delete(callKey);
    if (event.type === "tool.progress" && call) call.note = toTerminalSafeJson(event.data);
    if (event.type === "tool.suspended" && call) call.note = formatWait(event.wait);
    if (event.type === "key.waiting")
      this.activeCalls.set(callKey, { name: event.name, startedAt: event.at, note: "awaiting its key" });
    if ((event.type === "tool.resumed" || event.type === "key.claimed") && call) call.note = undefined;
    if (event.type === "approval.requested" && call)
      call.note = event.approval.question ? "awaiting an answer" : "awaiting approval";
    if (event.type === "tool.in_doubt" && call) call.note = "awaiting resolution";
    if (event.type === "run.paused" || event.type === "run.resumed") this.isPaused = event.type === "run.paused";
  }

  /** Prints the unprinted suffix of `fullText`, or all of it if a retried model call produced different text. */
  private renderModelText(run: RunDisplayState, at: string, fullText: string, isFinal = false): void {
    const text = fullText.trim();
    // Stream one run at a time, so that the text of concurrent sub-agents is not interleaved.
    if (!isFinal && ((this.streamingRun && this.streamingRun !== run) || run.printedText.startsWith(text))) return;
    if (!text.startsWith(run.printedText)) {
      this.renderEntry({ mark: "·", style: "yellow", title: "response restarted" }, run.depth, at);
      run.printedText = "";
    }
    if (text === run.printedText) return;
    if (this.streamingRun !== run)
      this.writer.beginParagraph({ at, mark: "│", style: "magenta", depth: run.depth }, "│");
    this.writer.appendText(text.slice(run.printedText.length));
    [this.streamingRun, run.printedText] = [run, text];
  }

  private renderEntry(
    { mark, style, title, text, annotation, details = [] }: TimelineEntry,
    depth: number,
    at: string,
  ): void {
    this.writer.beginParagraph({ at, mark, style, depth });
    this.writer.appendText(sanitizeToSingleLine(title), "bold");
    if (text) this.writer.appendText(` ${text}`);
    if (annotation) this.writer.appendText(`  ${annotation}`, "dim");
    for (const detail of details) this.writer.appendText(`\n${detail}`);
    this.endLine();
  }
}
