import { workflowInfo } from "@temporalio/workflow";
import type { ActivityScope } from "../../protocol/activities.js";
import { type Actor, type RunInput, type RunState, resolveActor, type Trace } from "../../protocol/run.js";

/** Which run this is, and for whom it currently acts. */
export class RunIdentity {
  readonly id = workflowInfo().workflowId;
  /** The run's span, once `initializeRun` has started it. */
  trace?: Trace;

  constructor(
    readonly input: RunInput,
    private readonly state: Readonly<Pick<RunState, "session" | "undoScope">>,
  ) {}

  get scope(): ActivityScope {
    if (this.state.undoScope) return { ...this.state.undoScope, trace: this.trace };
    return {
      agent: this.input.compensation?.agent ?? this.input.agent,
      rootAgent: this.input.lineage?.root.agent,
      actor: this.state.session?.answering?.actor,
      trace: this.trace,
    };
  }

  get actor(): Actor {
    return resolveActor(this.input, this.scope.actor);
  }

  /** The session that the run is, or whose sub-agent it is. */
  get sessionId(): string | undefined {
    return this.input.sessionId ?? this.input.parentSessionId;
  }
}
