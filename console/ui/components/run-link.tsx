import type { VNode } from "preact";
import { escapeInvisibleCharacters } from "../lib/format.js";
import { buildHref } from "../lib/route.js";

export const RunLink = ({ runId }: { runId: string }): VNode => (
  <a class="run-link" href={buildHref("runs", runId)}>
    {escapeInvisibleCharacters(runId)}
  </a>
);
