/** Estimates how long a call holds a slot. */
export class HoldTime {
  private averageMs = 0;
  private readonly holds = new Set<{ startedAt: number }>();

  get inFlightCount(): number {
    return this.holds.size;
  }

  /** Before any call has ended, the oldest one in flight is all there is to go by. */
  get estimateMs(): number {
    const [oldest] = this.holds;
    return this.averageMs || (oldest ? performance.now() - oldest.startedAt : 0);
  }

  /** Returns what to call when the call has ended. */
  start(): () => void {
    const hold = { startedAt: performance.now() };
    this.holds.add(hold);
    return () => {
      this.holds.delete(hold);
      const durationMs = performance.now() - hold.startedAt;
      this.averageMs += (durationMs - this.averageMs) * (this.averageMs ? 0.2 : 1);
    };
  }
}
