import { startChild, uuid4, workflowInfo } from "@temporalio/workflow";
import type { Notification } from "../protocol/activities.js";
import { workflowTypes } from "../protocol/stored-names.js";
import { deliverBatchEnd, deliverNotification } from "./activities.js";

type Delivery = Notification[] | { batch: string; jobId: string };

/** Calls `on` and `onEnd` handlers. It is a separate workflow, so that a failing handler delays no run. */
export async function perdureNotify(delivery: Delivery): Promise<void> {
  if ("batch" in delivery) return deliverBatchEnd(delivery.batch, delivery.jobId);
  const { workflowId } = workflowInfo();
  const results = await Promise.allSettled(
    delivery.map((notification, index) => deliverNotification(notification, `${workflowId}.${index}`)),
  );
  for (const result of results) if (result.status === "rejected") throw result.reason;
}

export async function startDelivery(delivery: Delivery): Promise<void> {
  await startChild(workflowTypes.notify, {
    workflowId: `notify.${uuid4()}`,
    args: [delivery],
    parentClosePolicy: "ABANDON",
  });
}
