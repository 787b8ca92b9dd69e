// A user's workflow. It bundles the implementation of `invoke` and `ask`, so that code must replay too.
import { ask, invoke } from "perdure/workflow";

// The function name is the workflow type stored in the recordings.
export async function ownWorkflow(taskQueue) {
  await invoke("look_up", {}, { taskQueue, id: "invoked-tool" });
  await invoke("poster", "Post.", { taskQueue, id: "invoked-agent" });
  return ask("Send it?", { taskQueue, id: "question", options: ["yes", "no"] });
}
