import { Fragment, type VNode } from "preact";
import { type Approval, getDeadlines, getUnmetQuorums, type Vote } from "../../../protocol/approval.js";
import { formatStage, getLaterStages, getVoteStage } from "../../../protocol/approval-view.js";
import { formatCount, formatElapsed } from "../../../protocol/format.js";
import { RelativeTime } from "../components/badges.js";
import { Icon } from "../components/icon.js";
import { TruncatedText } from "../components/json-viewer.js";
import { escapeInvisibleCharacters, formatDateTime, humanizeIdentifier } from "../lib/format.js";
import { useNow } from "../lib/hooks.js";

const HOUR_MS = 3_600_000;

export function TimeLeft({ expiresAt }: { expiresAt: string }): VNode {
  const expiry = Date.parse(expiresAt);
  const remainingMs = expiry - useNow(expiry - Date.now() < 120_000 ? 1000 : 30_000);
  return (
    <time
      class={remainingMs < HOUR_MS ? "badge warning" : "badge"}
      dateTime={expiresAt}
      title={`Expires ${formatDateTime(expiresAt)}`}
    >
      <Icon name="schedules" />
      {remainingMs > 0 ? `${formatElapsed(Math.ceil(remainingMs / 1000) * 1000)} left` : "Expired"}
    </time>
  );
}

/** Lists the votes and, if `isPending`, the approvals that are still required. */
export function Votes({ approval, isPending }: { approval: Approval; isPending: boolean }): VNode {
  const quorums = getDistinctQuorums(approval);
  const hasVotesInStage = approval.votes.some((vote) => getVoteStage(approval, vote) === approval.stage?.number);
  const noun = approval.question ? "answer" : "approval";
  const { escalate } = approval.policy;
  const msUntilEscalation = getDeadlines(approval).escalation - Date.now();
  return (
    <ul class="votes">
      {approval.votes.map((vote) => (
        <VoteItem key={vote.user.id + vote.at} vote={vote} stage={getVoteStage(approval, vote)} />
      ))}
      {isPending && quorums.length > 0 && (
        <li>
          <span class="dot placeholder">
            <Icon name="person" />
          </span>
          <div>
            {approval.stage && <b>{humanizeIdentifier(formatStage(approval.stage))}: </b>}
            Needs{" "}
            {quorums.map(({ missing, roles }, index) => (
              <Fragment key={String(roles)}>
                {index > 0 && " and "}
                <Quorum count={missing} noun={hasVotesInStage ? `more ${noun}` : noun} roles={roles} />
              </Fragment>
            ))}
            {escalate && msUntilEscalation > 0 && msUntilEscalation < Infinity && (
              <small>
                Opens to {escalate.roles.join(", ")} in {formatElapsed(msUntilEscalation)}
              </small>
            )}
            {approval.escalatedAt && <small>Escalated, because it has waited long</small>}
          </div>
        </li>
      )}
      {isPending &&
        getLaterStages(approval).map(({ number, quorum = 1, roles }) => (
          <li key={number} class="later-stage">
            <span class="dot placeholder">
              <Icon name="lock" />
            </span>
            <div>
              Stage {number}: then <Quorum count={quorum} noun={noun} roles={roles} />
            </div>
          </li>
        ))}
    </ul>
  );
}

/** One vote counts for every policy that accepts it, so of the quorums with the same roles only the largest matters. */
function getDistinctQuorums(approval: Approval): { missing: number; roles?: string[] }[] {
  const quorums = getUnmetQuorums(approval).sort((a, b) => a.missing - b.missing);
  return [...new Map(quorums.map((quorum) => [String(quorum.roles), quorum])).values()];
}

const Quorum = ({ count, noun, roles }: { count: number; noun: string; roles?: string[] }): VNode => (
  <>
    {formatCount(count, noun)}
    {roles && (
      <>
        {" from "}
        <b>{roles.join(" or ")}</b>
      </>
    )}
  </>
);

function VoteItem({ vote: { decision, user, at, note, answer }, stage }: { vote: Vote; stage?: number }): VNode {
  const isApproval = decision === "approve";
  return (
    <li>
      <span class={isApproval ? "dot success" : "dot error"}>
        <Icon name={isApproval ? "check" : "cross"} />
      </span>
      <div>
        <b>{user.id}</b>{" "}
        {answer ? `answered “${escapeInvisibleCharacters(answer)}”` : isApproval ? "approved" : "denied"}{" "}
        {stage && `in stage ${stage} `}
        <RelativeTime at={at} />
        {note && (
          <small>
            <TruncatedText text={note} />
          </small>
        )}
      </div>
    </li>
  );
}
