import type { Run } from "perdure/client";

export async function waitForApprovalRequest(run: Pick<Run, "id" | "events">): Promise<void> {
  for await (const event of run.events()) if (event.type === "approval.requested") return;
  throw new Error(`Run "${run.id}" ended without an approval request.`);
}
