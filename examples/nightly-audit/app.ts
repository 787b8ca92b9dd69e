// Audits unpaid expense claims. Holding a large claim needs a controller's approval, which blocks no other claim.
import { agent, type BatchContext, batch, type ToolContext, ToolError, tool } from "perdure";
import { z } from "zod";
import { ClaimsRepository } from "./claims-repository.js";
import { model } from "./model.js";

const APPROVAL_THRESHOLD_CENTS = 100_000;

export const deps = {
  claims: new ClaimsRepository(),
  sendReport: (text: string) => console.error(`[mail to finance] ${text}`),
};

type Deps = typeof deps;

const findReceipt = tool({
  name: "find_receipt",
  description: "Fetch the receipt for a claim.",
  input: z.object({ claimId: z.string() }),
  effect: "read",
  run: ({ claimId }, ctx: ToolContext<Deps>) => ctx.deps.claims.findReceipt(claimId) ?? "There is no receipt.",
});

const holdClaim = tool({
  name: "hold_claim",
  description: "Put a claim on hold, so that it is not paid.",
  input: z.object({ claimId: z.string(), reason: z.string() }),
  effect: "idempotent",
  // The amount comes from the repository, not from the model.
  approval: ({ claimId }, ctx: ToolContext<Deps>) =>
    (ctx.deps.claims.findClaim(claimId)?.cents ?? 0) > APPROVAL_THRESHOLD_CENTS && {
      roles: ["controller"],
      expiresIn: "5 days",
    },
  run({ claimId, reason }, ctx: ToolContext<Deps>) {
    if (!ctx.deps.claims.findClaim(claimId)) throw new ToolError(`Claim ${claimId} does not exist.`);
    ctx.deps.claims.holdReasons.set(claimId, reason);
    return "Held.";
  },
});

export const audit = agent({
  name: "audit",
  model,
  instructions: "Compare the expense claim with its receipt. Hold it if the receipt is missing or for another amount.",
  tools: [findReceipt, holdClaim],
  output: z.object({ verdict: z.enum(["clear", "held", "disputed"]), reason: z.string() }),
  pricing: { input: 0.5, output: 1.5 },
});

export const nightly = batch({
  name: "nightly",
  agent: audit,
  concurrency: 20,
  budget: { usd: 5 },
  async *items(ctx: BatchContext<Deps>) {
    for await (const claim of ctx.deps.claims.listUnpaidClaims()) yield { key: claim.claimId, input: claim };
  },
  async onEnd(job, ctx) {
    const findings: string[] = [];
    for await (const { key, output, error } of job.results()) {
      if (output?.verdict !== "clear") findings.push(`${key}: ${output?.reason ?? error?.message}`);
    }
    const heading = job.error?.message ?? `${job.progress.completed} of ${job.progress.total} claims audited.`;
    ctx.deps.sendReport([heading, ...findings.sort()].join("\n  "));
  },
});
