import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { Dialog } from "./components/dialog.js";
import { Icon } from "./components/icon.js";
import { useConsoleStatus } from "./lib/console-status.js";
import { humanizeIdentifier } from "./lib/format.js";
import { useShortcuts } from "./lib/hooks.js";
import { buildHref, navigate, type View } from "./lib/route.js";

const VIEWS: View[] = ["inbox", "runs", "batches", "schedules", "keys", "limits"];

const SHORTCUTS = [
  ["J K", "Next and previous request"],
  ["A", "Approve, then Enter to confirm"],
  ["D", "Deny, with a note"],
  ["E", "Edit the arguments"],
  ["Y N", "An in-doubt call took effect, or did not"],
  ["X", "Select, to decide many at once"],
  ["*", "Select all that are listed"],
  ["Esc", "Clear the selection, or close a dialog"],
  ["/", "Search"],
  ["O", "Open the request's run"],
  ["1 2 3 4 5 6", "Inbox, runs, batches, schedules, keys, limits"],
] as const;

export function Sidebar({ view, inboxCount }: { view: string; inboxCount?: string }): VNode {
  const user = useConsoleStatus()?.user;
  const [showsShortcuts, setShowsShortcuts] = useState(false);
  const toggleTheme = useThemeToggle();
  useShortcuts({
    "?": () => setShowsShortcuts(true),
    ...Object.fromEntries(VIEWS.map((name, index) => [index + 1, () => navigate(buildHref(name))])),
  });
  return (
    <aside>
      <p class="brand">
        <Icon name="logo" /> Perdure
      </p>
      <nav aria-label="Views">
        {VIEWS.map((name) => (
          <a key={name} href={buildHref(name)} aria-current={name === view && "page"}>
            <Icon name={name} /> {humanizeIdentifier(name)}{" "}
            {name === "inbox" && inboxCount && <span class="count">{inboxCount}</span>}
          </a>
        ))}
      </nav>
      <footer>
        <button type="button" onClick={() => setShowsShortcuts(true)}>
          <kbd>?</kbd> Shortcuts
        </button>
        <button type="button" onClick={toggleTheme}>
          <Icon name="theme" /> Light or dark
        </button>
        {user && (
          <p class="current-user">
            <span class="dot">{[...user.id][0]}</span>
            <span>
              <b>{user.id}</b>
              <small>{user.roles?.join(", ") || "No roles"}</small>
            </span>
          </p>
        )}
      </footer>
      {showsShortcuts && (
        <Dialog title="Shortcuts" onClose={() => setShowsShortcuts(false)}>
          <dl class="fields">
            {SHORTCUTS.map(([keys, description]) => (
              <div key={keys}>
                <dt>
                  {keys.split(" ").map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                </dt>
                <dd>{description}</dd>
              </div>
            ))}
          </dl>
        </Dialog>
      )}
    </aside>
  );
}

/** Returns a callback that toggles between the system's color scheme and its opposite. */
function useThemeToggle(): () => void {
  const [colorScheme, setColorScheme] = useState(localStorage.getItem("perdure-theme") ?? "");
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = colorScheme;
    localStorage.setItem("perdure-theme", colorScheme);
  }, [colorScheme]);
  return () => setColorScheme(colorScheme ? "" : matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
}
