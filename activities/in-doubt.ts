import type { ActivityScope, CallRequest } from "../protocol/activities.js";
import {
  type InDoubtRequest,
  inDoubtKind,
  type ResolvedCall,
  type StoredResolution,
  toResolvedCall,
} from "../protocol/in-doubt-record.js";
import { readInDoubtState } from "../store/in-doubt.js";
import { sendKeyedRequest } from "../store/keyed.js";
import { withHeartbeat } from "./heartbeat.js";
import type { Services } from "./services.js";
import { createAttempt } from "./tool/attempt.js";
import { runVerify } from "./tool/verify.js";
import { deferIfAgentUnknown } from "./unknown-agent.js";

export function verifyCall(
  services: Services,
  scope: ActivityScope,
  request: CallRequest,
): Promise<StoredResolution | undefined> {
  deferIfAgentUnknown(services, scope);
  return withHeartbeat(async () => runVerify(await createAttempt(services, scope, request)));
}

/** A workflow cannot signal-with-start, so it uses this activity. */
export const sendInDoubtRequests = ({ store }: Services, id: string, requests: InDoubtRequest[]): Promise<void> =>
  withHeartbeat(async () => {
    for (const request of requests) await sendKeyedRequest(store, inDoubtKind, id, request);
  });

export const readResolvedCalls = ({ store }: Services, ids: string[]): Promise<ResolvedCall[]> =>
  withHeartbeat(async () => {
    const states = await Array.fromAsync(ids, (id) => readInDoubtState(store, id));
    return states.flatMap(({ opened, resolution }) =>
      opened && resolution ? [toResolvedCall(opened.call, resolution)] : [],
    );
  });
