import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { SuspendedCall } from "../../../protocol/wait.js";
import { RelativeTime } from "../components/badges.js";
import { Icon } from "../components/icon.js";
import { useConsoleStatus } from "../lib/console-status.js";
import { escapeInvisibleCharacters } from "../lib/format.js";
import { SendEventDialog } from "./send-event-dialog.js";
import { WaitTarget } from "./wait-list.js";

/** Lists the suspended calls of a run and its sub-agents. An operator can send the event that one waits for. */
export function OpenWaits({ waits }: { waits: SuspendedCall[] }): VNode {
  const operator = useConsoleStatus()?.operator;
  // The dialog is outside the list, so that it stays open when a poll replaces its wait.
  const [dialogKeys, setDialogKeys] = useState<string[]>();
  return (
    <>
      {waits.length > 0 && (
        <ul class="open-waits" aria-label="Open waits">
          {waits.map((wait) => (
            <li key={`${wait.runId}/${wait.callId}`}>
              <Icon name="schedules" />
              <span>
                <b>{escapeInvisibleCharacters(wait.tool)}</b> waits
                <WaitTarget wait={wait} /> <small>{wait.until && <RelativeTime at={wait.until} />}</small>
              </span>
              {operator && wait.type === "event" && (
                <button type="button" onClick={() => setDialogKeys(wait.keys)}>
                  Send event
                </button>
              )}
            </li>
          ))}
        </ul>
      )}
      {dialogKeys && <SendEventDialog keys={dialogKeys} onClose={() => setDialogKeys(undefined)} />}
    </>
  );
}
