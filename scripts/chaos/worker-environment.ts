// What a worker process and its tools know of the test, from the process's arguments.
import { join } from "node:path";

export const [address, directory = ""] = process.argv.slice(2);
export const ledgerPath = join(directory, "ledger");

/** Large enough to go to `storage`. */
export const ATTACHMENT = " ".repeat(70_000);
