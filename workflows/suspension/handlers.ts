import type { Suspension } from "../../protocol/tool-call.js";
import type { RunComponents } from "../run/components.js";
import type { ActiveCall, NextAction } from "../tool-call/active-call.js";
import { waitForApproval } from "./approval.js";
import { waitForAttemptReport } from "./attempt-report.js";
import { waitForKey } from "./key.js";
import { reserveLimits } from "./limits.js";
import { waitForResolution } from "./resolution.js";
import { runSubAgent } from "./sub-agent.js";
import type { SuspensionHandler } from "./suspension.js";
import { waitForCallServer } from "./tool-server.js";
import { waitForOutcome } from "./wait.js";

const handlers: { [Type in Suspension["type"]]: SuspensionHandler<Type> } = {
  approval: waitForApproval,
  key: waitForKey,
  limits: reserveLimits,
  subAgent: runSubAgent,
  wait: waitForOutcome,
  attemptReport: waitForAttemptReport,
  resolution: waitForResolution,
  toolServer: waitForCallServer,
};

export const suspendCall = <Type extends Suspension["type"]>(
  run: RunComponents,
  call: ActiveCall,
  suspension: Extract<Suspension, { type: Type }> & { type: Type },
): Promise<NextAction> => handlers[suspension.type as Type](run, call, suspension);
