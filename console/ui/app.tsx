import type { VNode } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import type { ConsoleStatus } from "../api/types.js";
import { BatchList, BatchView } from "./batches/batches.js";
import { ScheduleList } from "./batches/schedules.js";
import { EmptyState, Notice } from "./components/loading-states.js";
import { Toast } from "./components/toast.js";
import { Inbox } from "./inbox/inbox.js";
import { type InboxState, useInbox } from "./inbox/use-inbox.js";
import { ConsoleStatusContext } from "./lib/console-status.js";
import { humanizeIdentifier } from "./lib/format.js";
import { type LoadState, useData } from "./lib/hooks.js";
import { type Route, useRoute } from "./lib/route.js";
import { KeyList, KeyView } from "./rules/keys.js";
import { LimitList } from "./rules/limits.js";
import { RunList } from "./runs/list.js";
import { RunView } from "./runs/run.js";
import { Sidebar } from "./sidebar.js";

export function App(): VNode {
  const route = useRoute();
  const status = useData<ConsoleStatus>("status");
  const stableStatus = useMemo(() => status.data, [JSON.stringify(status.data)]);
  const inbox = useInbox(route.view === "inbox");
  const inboxCount = inbox.data?.length ? `${inbox.data.length}${inbox.more ? "+" : ""}` : undefined;
  useEffect(() => {
    document.title = `${inboxCount ? `(${inboxCount}) ` : ""}${humanizeIdentifier(route.view)} · Perdure`;
  }, [inboxCount, route.view]);

  if (status.error?.status === 401) {
    return (
      <EmptyState icon="lock" title="You are not signed in">
        Sign in to your organisation's app and come back, or open the link that the perdure command printed.
      </EmptyState>
    );
  }
  return (
    <ConsoleStatusContext.Provider value={stableStatus}>
      <Sidebar view={route.view} inboxCount={inboxCount} />
      <main>
        <HealthNotice {...status} />
        <RouteContent route={route} inbox={inbox} />
      </main>
      <Toast />
    </ConsoleStatusContext.Provider>
  );
}

function HealthNotice({ data, error }: LoadState<ConsoleStatus>): VNode | null {
  if (error) return <Notice tone="error">{error.message} What you see may be out of date.</Notice>;
  if (data?.workers !== 0) return null;
  return (
    <Notice tone="warning">
      <b>No worker is up.</b> Votes and commands are stored, but nothing runs until one starts.
    </Notice>
  );
}

function RouteContent({ route, inbox }: { route: Route; inbox: InboxState }): VNode {
  const { view, id, params } = route;
  if (view === "inbox") return <Inbox route={route} inbox={inbox} />;
  if (view === "runs") return id ? <RunView key={id} id={id} /> : <RunList params={params} />;
  if (view === "batches") return id ? <BatchView key={id} id={id} params={params} /> : <BatchList params={params} />;
  if (view === "schedules") return <ScheduleList />;
  if (view === "keys")
    return params.tool && params.key ? <KeyView tool={params.tool} name={params.key} /> : <KeyList params={params} />;
  if (view === "limits") return <LimitList params={params} />;
  return (
    <EmptyState icon="warning" title="No such page">
      Check the link, or choose a view from the menu.
    </EmptyState>
  );
}
