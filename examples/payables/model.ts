import { chooseModel, getLastToolResult, parseJsonInput } from "../choose-model.js";

const createReport = (status: string): { text: string } => ({ text: JSON.stringify({ status }) });

export const model = await chooseModel([
  (request) => ({ calls: [{ name: "book_invoice", args: parseJsonInput(request) }] }),
  // Deliberately pays an invoice that was already booked, to show that the tool's `key` stops it.
  (request) =>
    getLastToolResult(request, "book_invoice").includes("Booked.")
      ? { calls: [{ name: "pay_invoice", args: parseJsonInput(request) }] }
      : createReport("held"),
  (request) => {
    const result = getLastToolResult(request, "pay_invoice");
    const transferId = /T-\d+/.exec(result)?.[0];
    if (!transferId) return createReport("held");
    return result.includes("already")
      ? createReport("duplicate")
      : { calls: [{ name: "await_bank", args: { transferId } }] };
  },
  (request) => createReport(getLastToolResult(request, "await_bank").includes("settled") ? "paid" : "held"),
]);
