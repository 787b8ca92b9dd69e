import { condition } from "@temporalio/workflow";
import type { PooledCall } from "../../protocol/batch-api.js";
import type { ParentLink, Report } from "../../protocol/run.js";
import { signals } from "../../protocol/stored-names.js";
import { signalWorkflow } from "../children.js";
import type { StopController } from "./stop-controller.js";

/** What a permit is needed for: a model call, a tool call, or the first step of an item that has rejoined its job. */
export type PermitPurpose = "turn" | "call" | "rejoin";

/** The child's side of the report/permit protocol with a parent run, a job or a schedule. */
export class ParentChannel {
  private serial = 0;
  private lastIdleSerial = 0;
  private lastPermitSerial = 0;
  private unsentCount = 0;
  private unreportedCall?: PooledCall;
  private lastSend: Promise<unknown> = Promise.resolve();

  constructor(
    private link: ParentLink | undefined,
    private readonly stop: StopController,
    private readonly createReport: () => Omit<Report, "key" | "serial">,
  ) {}

  get isFlushed(): boolean {
    return this.unsentCount === 0;
  }

  /** False if the run has no parent, or a report has found it closed. */
  get isLinked(): boolean {
    return this.link !== undefined;
  }

  /** Adds `call` to the next report. */
  attachCall(call: PooledCall): void {
    this.unreportedCall = call;
  }

  acceptPermit(serial: number): void {
    this.lastPermitSerial = Math.max(this.lastPermitSerial, serial);
  }

  /** Sends the run's state after any earlier report. Resolves with the report's serial. */
  sendReport(): Promise<number> {
    this.unsentCount++;
    const sending = this.lastSend.then(() => this.signalParent()).finally(() => this.unsentCount--);
    this.lastSend = sending;
    return sending;
  }

  /** A permit is required after an idle report, and before each model call if the link's `gate` is "turn". */
  async waitForPermit(purpose: PermitPurpose): Promise<void> {
    const isRequired =
      purpose === "rejoin" ||
      this.lastIdleSerial > this.lastPermitSerial ||
      (purpose === "turn" && this.link?.gate === "turn");
    while (isRequired && this.link?.gate && !this.stop.isStopped) {
      const serial = await this.sendReport();
      const isAnswered = (): boolean => this.lastPermitSerial >= serial || !this.link || this.stop.isStopped;
      // Repeating the report is how a run detects that its parent was terminated.
      if (isAnswered() || (await condition(isAnswered, "1 hour"))) return;
    }
  }

  private async signalParent(): Promise<number> {
    if (!this.link) return this.serial;
    // Derived from the clock, so that serials keep increasing across continue-as-new.
    const serial = Math.max(this.serial + 1, Date.now());
    const report: Report = { key: this.link.key, serial, ...this.createReport(), call: this.unreportedCall };
    this.unreportedCall = undefined;
    this.serial = serial;
    if (report.idle) this.lastIdleSerial = serial;
    if (!(await signalWorkflow(this.link.id, signals.report, report))) this.link = undefined;
    return serial;
  }
}
