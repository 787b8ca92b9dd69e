import type { Json } from "../../protocol/content.js";
import type { Entry } from "../../protocol/events.js";
import { isJsonEqual } from "../../protocol/json.js";
import { type Message, resolveActor, type SessionState } from "../../protocol/run.js";
import type { RunComponents } from "./components.js";
import { RunStoppedError } from "./stop-controller.js";
import { waitBetweenTurns } from "./turn-boundary.js";

/** Answers a session's messages in order, until it is closed. */
export async function runSessionLoop(
  run: RunComponents,
  session: SessionState,
  runAgentLoop: (run: RunComponents) => Promise<Json>,
): Promise<Json> {
  const { budget, stop } = run;
  for (;;) {
    session.answering ??= await beginNextAnswer(run, session);
    if (!session.answering) return null;
    const { messageId } = session.answering;
    let entry: Entry;
    try {
      entry = { type: "answer.completed", messageId, output: await runAgentLoop(run), usage: budget.answerUsage };
    } catch (error) {
      if (!(error instanceof RunStoppedError) || !stop.failure || stop.isCancelled) throw error;
      entry = { type: "answer.failed", messageId, error: stop.failure, usage: budget.answerUsage };
      stop.clear();
      run.calls.clearResumable();
    }
    await run.journal.record(entry);
    session.answering = undefined;
  }
}

/** Waits for the next message. Returns `undefined` once the session is closed and has none. */
async function beginNextAnswer(run: RunComponents, session: SessionState): Promise<SessionState["answering"]> {
  const { state, status, mailbox } = run;
  const { input } = run.identity;
  let message: Message | undefined;
  while (!message) {
    status.isAwaitingMessage = true;
    await waitBetweenTurns(run, () => !mailbox.isEmpty || session.closed);
    status.isAwaitingMessage = false;
    if (mailbox.isEmpty) return undefined;
    message = await mailbox.readNext();
  }
  // Each answer has the whole budget.
  run.budget.resetActiveTime();
  state.repairs = 0;
  // The sender of a steering message is an operator, not a participant, so the run does not act for them.
  const sender = message.steer ? undefined : message.actor;
  const actor = isJsonEqual(resolveActor(input, sender), resolveActor(input)) ? undefined : sender;
  return { messageId: message.id, usageBefore: state.usage, actor };
}
