import { mkdtempSync, openSync, readSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isObject } from "../../protocol/content.js";
import type { ItemResult } from "../../protocol/job.js";

/** Buffers results on disk. They arrive in completion order and are read back in row order. */
export class Spool {
  /** The union of the field names of all object outputs. */
  readonly outputFields = new Set<string>();
  hasNonObjectOutput = false;
  /** The number of unresolved calls of each row that has any. */
  private readonly inDoubtCountsByIndex = new Map<number, number>();
  private readonly notAppliedIndexes = new Set<number>();
  private readonly fileDescriptor: number;
  private readonly offsets: Float64Array;
  private readonly lengths: Uint32Array;
  private writeOffset = 0;

  constructor(rowCount: number) {
    this.offsets = new Float64Array(rowCount);
    this.lengths = new Uint32Array(rowCount);
    const directory = mkdtempSync(join(tmpdir(), "perdure-"));
    this.fileDescriptor = openSync(join(directory, "results"), "w+", 0o600);
    // The descriptor stays valid after the unlink, so no file is left behind even if the process is killed.
    rmSync(directory, { recursive: true });
  }

  get inDoubtCount(): number {
    return this.inDoubtCountsByIndex.values().reduce((sum, count) => sum + count, 0);
  }

  get notAppliedRowCount(): number {
    return this.notAppliedIndexes.size;
  }

  /** The results that have unresolved calls, in row order. */
  getInDoubtResults(): ItemResult[] {
    return [...this.inDoubtCountsByIndex.keys()].sort((a, b) => a - b).flatMap((index) => this.get(index) ?? []);
  }

  put(result: ItemResult): void {
    const { index, output, status, inDoubtCalls, notAppliedCalls } = result;
    if (inDoubtCalls) this.inDoubtCountsByIndex.set(index, inDoubtCalls.length);
    else this.inDoubtCountsByIndex.delete(index);
    if (notAppliedCalls) this.notAppliedIndexes.add(index);
    else this.notAppliedIndexes.delete(index);
    if (isObject(output)) for (const field of Object.keys(output)) this.outputFields.add(field);
    else if (status === "completed") this.hasNonObjectOutput = true;
    const bytes = Buffer.from(JSON.stringify(result));
    writeFileSync(this.fileDescriptor, bytes);
    this.offsets[index] = this.writeOffset;
    this.lengths[index] = bytes.length;
    this.writeOffset += bytes.length;
  }

  get(index: number): ItemResult | undefined {
    const bytes = Buffer.alloc(this.lengths[index] ?? 0);
    readSync(this.fileDescriptor, bytes, 0, bytes.length, this.offsets[index] ?? 0);
    return bytes.length > 0 ? JSON.parse(bytes.toString()) : undefined;
  }
}
