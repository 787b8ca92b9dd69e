// The worker of the tests that restart it. A run's input is the arguments of its one call.
import { agent, tool, waitForEvent } from "perdure";
import { scriptedModel } from "perdure/testing";
import { z } from "zod";

export default ({ hitBreakpoint }) => {
  const awaitEvent = tool({
    name: "await_event",
    description: "Wait for an event.",
    input: z.object({ keys: z.array(z.string()), timeout: z.number() }),
    effect: "read",
    run: ({ keys, timeout }) => waitForEvent(keys, { timeout }),
    async resume(_args, outcome) {
      await hitBreakpoint("resume", outcome);
      return outcome;
    },
  });
  const model = scriptedModel([
    ({ messages }) => ({ calls: [{ name: "await_event", args: JSON.parse(messages[0].text) }] }),
    ({ messages }) => ({ text: messages.at(-1).text }),
  ]);
  return { agents: [agent({ name: "waiter", model, tools: [awaitEvent] })] };
};
