import type { RecordArgs } from "../../workload/agent.js";
import * as mockResponses from "../../workload/mock-responses.js";

export async function fetchRecord(args: RecordArgs): Promise<string> {
  return mockResponses.fetchRecord(args);
}
