import type { TargetName } from "./targets/target.js";
import type { Workload } from "./workload/mock-responses.js";

export type ServerKind = "tuned" | "stock" | "embedded" | "postgres";

export interface Load {
  workload: Workload;
  runCount: number;
  concurrency: number;
  /** Lowers `runCount` on a slow machine: after this long, no further group of `concurrency` runs begins. */
  timeLimitMs?: number;
}

export interface Scenario {
  name: string;
  /** The server kind of each target in this scenario. Targets with the same kind share one server. */
  targets: Partial<Record<TargetName, ServerKind>>;
  warmUp?: Load;
  load?: Load;
  effect?: "write";
  /** Serves the model over loopback HTTP, with this response delay. */
  modelDelayMs?: number;
}

export const ticket: Workload = { turns: 4, calls: 1, bytes: 500 };
const fanOut: Workload = { turns: 2, calls: 8, bytes: 500 };
const longRun: Workload = { turns: 100, calls: 1, bytes: 4096 };

export function createScenarios(quick: boolean): Scenario[] {
  const runsPerClient = quick ? 3 : 10;
  const timeLimit: Pick<Load, "timeLimitMs"> = quick ? { timeLimitMs: 15_000 } : {};
  const createConcurrentLoad = (
    workload: Workload,
    concurrency: number,
    limit = timeLimit,
  ): Pick<Scenario, "warmUp" | "load"> => ({
    warmUp: { workload, runCount: concurrency, concurrency },
    load: { workload, runCount: concurrency * runsPerClient, concurrency, ...limit },
  });
  const createSequentialLoad = (workload: Workload, runCount: number): Pick<Scenario, "warmUp" | "load"> => ({
    warmUp: { workload: ticket, runCount: 5, concurrency: 5 },
    load: { workload, runCount, concurrency: 1, ...timeLimit },
  });
  const temporalTargets = { perdure: "tuned", peer: "tuned" } as const;
  const withFloor = { ...temporalTargets, floor: "tuned" } as const;
  const allTargets = { ...withFloor, dbos: "postgres" } as const;
  return [
    { name: "start", targets: { ...temporalTargets, peerPrebuilt: "tuned" } },
    // No `timeLimitMs`: the peer's peak memory grows with `runCount`, so that ratio would depend on the machine's speed.
    { name: "ticket", targets: { ...allTargets, peerPrebuilt: "tuned" }, ...createConcurrentLoad(ticket, 30, {}) },
    { name: "fanOut", targets: allTargets, ...createConcurrentLoad(fanOut, 20) },
    { name: "longRun", targets: allTargets, ...createSequentialLoad(longRun, 1) },
    {
      name: "outOfTheBox",
      targets: { perdure: "embedded", peer: "stock", dbos: "postgres" },
      ...createSequentialLoad(ticket, 2 * runsPerClient),
    },
    { name: "writeTicket", targets: withFloor, effect: "write", ...createConcurrentLoad(ticket, 30) },
    {
      name: "slowModel",
      targets: { ...temporalTargets, dbos: "postgres" },
      modelDelayMs: 500,
      ...createConcurrentLoad(ticket, 30),
    },
  ];
}
