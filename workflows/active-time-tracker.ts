/** Accumulates in `state.activeMillis` the time during which a workflow is not idle. */
export class ActiveTimeTracker {
  private activeSince: number | undefined = Date.now();

  constructor(private readonly state: { activeMillis: number }) {}

  /** Brings `state.activeMillis` up to date, and returns it. */
  flush(): number {
    this.setActive(this.activeSince !== undefined);
    return this.state.activeMillis;
  }

  setActive(isActive: boolean): void {
    if (this.activeSince !== undefined) this.state.activeMillis += Date.now() - this.activeSince;
    this.activeSince = isActive ? Date.now() : undefined;
  }
}
