// `npm start`: resolves one support ticket on the embedded server.
import { createInterface } from "node:readline/promises";
import { type Approval, startEngine } from "perdure";
import { deps, support } from "./app.js";

const ticket = process.argv[2] ?? "Order A-1003 arrived broken.";
const approver = { id: "finance-1", roles: ["finance"] };

const { client, stop } = await startEngine({ agents: [support], deps });
try {
  const run = await client.start(support, ticket, { user: { id: "clerk-1" } });
  console.log(`\nTicket: ${ticket}\n`);
  for await (const event of run.events()) {
    if (event.type === "model.completed")
      for (const call of event.calls) console.log(`→ ${call.name} ${JSON.stringify(call.args)}`);
    if (event.type === "tool.completed") console.log(`← ${event.name}: ${event.content}`);
    if (event.type === "approval.requested") await castVote(event.approval);
  }
  console.log(`\nAnswer: ${(await run.result()).output}`);
  console.log(`\nThe run is stored. See it again with: npx perdure show ${run.id}`);
} catch (error) {
  console.error(`\nThe run has not finished: ${(error as Error).message}`);
  process.exitCode = 1;
} finally {
  await stop();
}

async function castVote({ id, policy }: Approval): Promise<void> {
  console.log(`? Waiting for approval: ${policy.summary}`);
  const { status } = await client.approvals[(await promptForApproval()) ? "approve" : "deny"](id, { user: approver });
  console.log(`  ${status} by ${approver.id}`);
}

async function promptForApproval(): Promise<boolean> {
  if (!process.stdin.isTTY) {
    console.log("  There is no terminal to ask on, so this example plays the approver.");
    return true;
  }
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  try {
    return /^y(es)?$/i.test((await terminal.question(`  Approve as ${approver.id}? [y/N] `)).trim());
  } finally {
    terminal.close();
  }
}
