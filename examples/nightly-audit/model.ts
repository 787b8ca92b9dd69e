import type { ScriptedRequest } from "perdure/testing";
import { chooseModel, getLastToolResult, parseJsonInput } from "../choose-model.js";
import type { Claim } from "./claims-repository.js";

const getClaim = parseJsonInput<Claim>;
const createAnswer = (verdict: string, reason: string): { text: string } => ({
  text: JSON.stringify({ verdict, reason }),
});

function findDiscrepancy(request: ScriptedRequest): string | undefined {
  const [cents] = /\d+/.exec(getLastToolResult(request, "find_receipt")) ?? [];
  if (!cents) return "It has no receipt.";
  return cents === String(getClaim(request).cents) ? undefined : `Its receipt is for ${cents} cents.`;
}

export const model = await chooseModel([
  (request) => ({ calls: [{ name: "find_receipt", args: { claimId: getClaim(request).claimId } }] }),
  (request) => {
    const reason = findDiscrepancy(request);
    if (!reason) return createAnswer("clear", "It matches its receipt.");
    return { calls: [{ name: "hold_claim", args: { claimId: getClaim(request).claimId, reason } }] };
  },
  (request) =>
    createAnswer(
      getLastToolResult(request, "hold_claim") === "Held." ? "held" : "disputed",
      findDiscrepancy(request) ?? "",
    ),
]);
