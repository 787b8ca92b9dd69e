// Tells an approver about an earlier in-doubt call that an approval request may repeat.
import type { VNode } from "preact";
import type { Json } from "../../../protocol/content.js";
import { type Doubt, isSameCall } from "../../../protocol/in-doubt-calls.js";
import type { Resolution } from "../../../protocol/in-doubt-record.js";
import { JsonValue, TruncatedText } from "../components/json-viewer.js";
import { Notice } from "../components/loading-states.js";
import { buildHref } from "../lib/route.js";
import { ResolutionDetails, useInDoubtCall } from "./resolution.js";

interface Props {
  doubt: Doubt;
  /** The arguments of the approval request. */
  args: Json;
}

/** `doubt` is a snapshot from when the request was made, so its record, if it has one, supplies the resolution. */
export const RepeatNotice = (props: Props): VNode =>
  props.doubt.id ? <LiveRepeatNotice {...props} id={props.doubt.id} /> : <RepeatNoticeContent {...props} />;

const LiveRepeatNotice = ({ id, ...props }: Props & { id: string }): VNode => (
  <RepeatNoticeContent {...props} resolution={useInDoubtCall(id).data?.resolution} />
);

function RepeatNoticeContent({ doubt, args, resolution }: Props & { resolution?: Resolution }): VNode {
  const isIdentical = isSameCall(doubt, args);
  const outcome = resolution?.outcome ?? (doubt.applied && "applied");
  const href = doubt.id ? buildHref("inbox", doubt.id) : buildHref("runs", doubt.runId);
  const subject = isIdentical ? "An identical call" : "An earlier call";
  const earlierArgs = !isIdentical && <JsonValue value={doubt.args} />;
  if (outcome) {
    const isApplied = outcome === "applied";
    return (
      <Notice tone={isApplied ? "error" : "info"}>
        <b>
          {subject} {isApplied ? "already took effect." : "did not take effect."}
          {isApplied && isIdentical && " Approving this one does it a second time."}
        </b>
        {resolution && <ResolutionDetails resolution={resolution} />}
        {earlierArgs}
        <a href={href}>See the earlier call</a>
      </Notice>
    );
  }
  return (
    <Notice tone="error">
      <b>
        {subject} may already have {isIdentical ? "gone through." : "done this."}
      </b>
      <p>
        <TruncatedText text={doubt.reason} /> Check whether it took effect before you approve another.
        {doubt.id && " A vote does not resolve it."}
      </p>
      {earlierArgs}
      <a class="button primary" href={href}>
        {doubt.id ? "Resolve the earlier call first" : "See the earlier call"}
      </a>
    </Notice>
  );
}
