import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

export function getPeakMemoryMb(): number {
  // On Linux `maxRSS` starts from the parent's size at the fork, which can exceed a small worker's peak.
  const kilobytes = /VmHWM:\s*(\d+)/.exec(readProcFile("self/status"))?.[1] ?? process.resourceUsage().maxRSS;
  return (Number(kilobytes) * 1024) / 1e6;
}

export function getOwnCpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** The CPU time of a process and its children, running or exited. NaN without `/proc`. */
export function getProcessTreeCpuMs(pid: number | undefined): number {
  const stat = pid === undefined ? "" : readProcFile(`${pid}/stat`);
  if (!stat) return Number.NaN;
  // utime, stime, cutime and cstime, in hundredths of a second.
  const ticks = stat.slice(stat.lastIndexOf(")")).split(" ").slice(12, 16);
  const children = readProcFile(`${pid}/task/${pid}/children`).split(" ").filter(Boolean);
  const cpuTimesMs = [
    ...ticks.map((tick) => Number(tick) * 10),
    ...children.map((child) => getProcessTreeCpuMs(Number(child)) || 0),
  ];
  return cpuTimesMs.reduce((sum, ms) => sum + ms, 0);
}

export function getDirectoryBytes(directory: string): number {
  return readdirSync(directory, { recursive: true, encoding: "utf8" })
    .map((name) => statSync(join(directory, name), { throwIfNoEntry: false }))
    .reduce((sum, entry) => sum + (entry?.isFile() ? entry.size : 0), 0);
}

function readProcFile(path: string): string {
  try {
    return readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}
