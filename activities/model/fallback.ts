// Chooses among an agent's models. Each worker learns by itself which of them are unavailable.
import { getModelName, type Model, type ResolvedModel } from "../../agent/model-list.js";
import type { LoadedAgent } from "../../agent/validate-agent.js";
import type { Heartbeat } from "../../protocol/events.js";
import { formatDuration } from "../../protocol/time.js";
import type { Quotas } from "../quota/quotas.js";
import { getNextRetry, type ModelErrorInfo } from "./failures.js";

/** A shorter wait costs less than losing the prompt cache. */
const LONG_DELAY_MS = 10_000;
const MAX_RATE_LIMIT_RETRIES = 3;
const COOL_DOWN_MS = { transient: 30_000, account: 5 * 60_000, max: 60 * 60_000 };

interface CoolDown {
  errorInfo: ModelErrorInfo;
  /** The time of the failure, plus any delay that the provider requested. */
  retryAt: number;
  endsAt: number;
}

export class ModelSelector {
  private readonly coolDowns = new WeakMap<Model, CoolDown>();

  constructor(private readonly quotas: Quotas) {}

  /** The first model that is available or, if none is, the likeliest to have recovered. */
  selectModel({ models }: LoadedAgent, retrying?: Heartbeat["retrying"]): ResolvedModel {
    const getRetryTime = (entry: ResolvedModel): number => {
      const { retryAt = 0, endsAt = 0, errorInfo } = this.coolDowns.get(entry.model) ?? {};
      return errorInfo?.kind === "permanent" ? endsAt : retryAt;
    };
    return (
      this.findCandidate(models, retrying?.failedModels) ??
      models.reduce((best, entry) => (getRetryTime(entry) < getRetryTime(best) ? entry : best))
    );
  }

  /** Returns the response's warnings, so that the journal shows that a fallback answered. */
  recordSuccess({ models: [first] }: LoadedAgent, entry: ResolvedModel): string[] {
    this.coolDowns.delete(entry.model);
    return entry === first
      ? []
      : [`${getModelName(entry.model)} answered, because ${getModelName(first.model)} was unavailable.`];
  }

  /** The message of a call that is given up. If every model in a list has failed, it has each one's last error. */
  describeFailure({ models }: LoadedAgent, errorInfo: ModelErrorInfo): string {
    const errors = models.map(({ model }) => ({ model, ...this.coolDowns.get(model) }));
    if (!errors.some((error) => error.errorInfo === errorInfo)) return errorInfo.message;
    const lines = errors.flatMap((error) =>
      error.errorInfo ? `${getModelName(error.model)}: ${error.errorInfo.message}` : [],
    );
    return ["No model is available.", ...lines].join("\n");
  }

  /** Like `getNextRetry`, but retries at once if another model can take over, and stops only if all have failed. */
  recordFailure(
    { models }: LoadedAgent,
    entry: ResolvedModel,
    errorInfo: ModelErrorInfo,
    attemptDurationMs: number,
    previous?: Heartbeat["retrying"],
  ): Heartbeat["retrying"] {
    const isPersistent =
      (previous?.attempt ?? 0) >= MAX_RATE_LIMIT_RETRIES || this.quotas.getRefusingMs(entry) > LONG_DELAY_MS;
    const coolDownMs = models.length > 1 && getCoolDown(errorInfo, isPersistent);
    let { failedModels } = previous ?? {};
    const getRetry = (info: ModelErrorInfo): Heartbeat["retrying"] => {
      const retrying = getNextRetry(info, attemptDurationMs, previous);
      return retrying && { ...retrying, failedModels };
    };
    if (!coolDownMs) return getRetry(errorInfo);
    const [now, message] = [performance.now(), `${getModelName(entry.model)}: ${errorInfo.message}`];
    this.startCoolDown(entry.model, errorInfo, Math.min(coolDownMs, COOL_DOWN_MS.max));
    failedModels = [...new Set(failedModels).add(models.indexOf(entry))];
    if (this.findCandidate(models, failedModels)) {
      const retrying = getRetry({ kind: "transient", message });
      return retrying && { ...retrying, delay: 1, waited: retrying.waited - retrying.delay + 1 };
    }
    const delays = models.flatMap(({ model }) => {
      const { errorInfo: { kind } = {}, retryAt = now } = this.coolDowns.get(model) ?? {};
      return kind === "permanent" ? [] : [Math.max(0, retryAt - now)];
    });
    return delays.length > 0
      ? getRetry({ kind: "transient", message, delay: Math.min(...delays) || undefined })
      : undefined;
  }

  /** The log omits the provider's message, which may quote a request. */
  private startCoolDown(model: Model, errorInfo: ModelErrorInfo, durationMs: number): void {
    const now = performance.now();
    const problem =
      errorInfo.cause === "account"
        ? "its account is refused or has no credit"
        : errorInfo.cause === "rateLimit"
          ? "it is over its quota"
          : "it has an outage";
    if ((this.coolDowns.get(model)?.endsAt ?? 0) <= now)
      console.error(`The worker avoids ${getModelName(model)} for ${formatDuration(durationMs)}, because ${problem}.`);
    this.coolDowns.set(model, { errorInfo, retryAt: now + (errorInfo.delay ?? 0), endsAt: now + durationMs });
  }

  /** A model that is not cooling down, or else one that the current call has yet to try. */
  private findCandidate(models: ResolvedModel[], failedModels: number[] = []): ResolvedModel | undefined {
    const now = performance.now();
    const untried = models.filter(
      (entry, index) => !failedModels.includes(index) && this.quotas.getPauseMs(entry) <= LONG_DELAY_MS,
    );
    return (
      untried.find(({ model }) => (this.coolDowns.get(model)?.endsAt ?? 0) <= now) ??
      untried.find(({ model }) => (this.coolDowns.get(model)?.retryAt ?? 0) <= now)
    );
  }
}

/** How long to avoid the model that failed, or `undefined` if another would fail too or is not worth the change. */
function getCoolDown({ kind, cause, delay = 0 }: ModelErrorInfo, isPersistent: boolean): number | undefined {
  if (cause === "account") return COOL_DOWN_MS.account;
  if (kind !== "transient" || cause === "summaryModel") return undefined;
  if (delay > LONG_DELAY_MS) return delay;
  return cause !== "rateLimit" || isPersistent ? COOL_DOWN_MS.transient : undefined;
}
