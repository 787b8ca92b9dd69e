// usage: npx tsx test/command-order/record-digests.ts PATH_TO_THE_0.1.0_WORKFLOW_BUNDLE
import { writeFileSync } from "node:fs";
import { createSimulator, hashTrace } from "./simulator.js";

const SEED_COUNT = 400;

await using simulator = await createSimulator(process.argv[2]);
const digests: string[] = [];
for (let seed = 0; seed < SEED_COUNT; seed++) digests.push(hashTrace(await simulator.simulateRun(seed)));
writeFileSync(new URL("digests-0.1.0.txt", import.meta.url), `${digests.join("\n")}\n`);
