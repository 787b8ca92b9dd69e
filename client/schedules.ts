import {
  ScheduleAlreadyRunning,
  ScheduleClient,
  type ScheduleDescription,
  type ScheduleHandle,
  ScheduleNotFoundError,
} from "@temporalio/client";
import { defaultPayloadConverter, type Payload } from "@temporalio/common";
import type { Json } from "../protocol/content.js";
import { PerdureError } from "../protocol/errors.js";
import { isJsonEqual } from "../protocol/json.js";
import { limits } from "../protocol/limits.js";
import { getFirstOccurrence, type ScheduledWork } from "../protocol/schedule.js";
import type { Store } from "../store/store.js";
import { parseScheduleId, resolveScheduleId } from "./schedule-id.js";
import { buildScheduleSpec, type ScheduleOptions, type Timing, toOverlapPolicy } from "./schedule-spec.js";

export interface Schedule extends Timing {
  id: string;
  agent: string;
  /** The declared batch that it starts, or else the agent's input. */
  batch?: string;
  input?: Json;
  paused: boolean;
  /** The next ten starts, soonest first. None while it is paused. */
  next: string[];
  lastStartedAt?: string;
}

/** Starts an agent or a declared batch on a schedule. */
export class Schedules {
  constructor(private readonly store: Store) {}

  /**
   * Creates the schedule, or changes it. A paused one stays paused. Setting it as it is writes nothing, unless it is
   * stored under another encryption key.
   */
  async set<Context = unknown>(id: string, options: ScheduleOptions<Context>): Promise<Schedule> {
    if (!isValidId(id)) {
      const rule = `1 to ${limits.idLength} letters, digits, "_", "-" or "."`;
      throw new PerdureError("invalid", `${JSON.stringify(id)} cannot be a schedule's id. Use ${rule}.`);
    }
    const plan = await buildScheduleSpec(this.store, id, options as ScheduleOptions);
    try {
      await this.store.temporal.schedule.create({ scheduleId: await resolveScheduleId(this.store, id), ...plan });
    } catch (error) {
      if (!(error instanceof ScheduleAlreadyRunning)) throw error;
      const updateIfChanged = async (handle: ScheduleHandle): Promise<void> => {
        if (isJsonEqual((await handle.describe()).action.args, plan.action.args)) return;
        await handle.update(({ state }) => ({ ...plan, state }));
      };
      await this.withHandle(id, updateIfChanged, createUpdateClient(this.store));
    }
    return this.get(id);
  }

  async get(id: string): Promise<Schedule> {
    return toSchedule(await this.withHandle(id, (handle) => handle.describe()));
  }

  /** This task queue's schedules, by id. The list is eventually consistent. */
  async *list(): AsyncGenerator<Schedule> {
    const ids: string[] = [];
    for await (const { scheduleId } of this.store.temporal.schedule.list()) {
      const id = parseScheduleId(this.store, scheduleId);
      if (id && isValidId(id)) ids.push(id);
    }
    for (const id of ids.sort()) {
      try {
        yield await this.get(id);
      } catch (error) {
        // Temporal briefly keeps listing a deleted schedule.
        if (!(error instanceof PerdureError && error.code === "not_found")) throw error;
      }
    }
  }

  /** Starts that fall in a pause are skipped. Runs and jobs that have started continue. */
  pause(id: string): Promise<void> {
    return this.withHandle(id, (handle) => handle.pause("Paused"));
  }

  resume(id: string): Promise<void> {
    return this.withHandle(id, (handle) => handle.unpause("Resumed"));
  }

  /** Starts it now, even if it is paused. Its `overlap` applies. */
  trigger(id: string): Promise<void> {
    return this.withHandle(id, async (handle) => {
      const description = await handle.describe();
      const { overlap } = toSchedule(description);
      if (overlap === "skip" && description.info.runningActions.length > 0) {
        throw new PerdureError(
          "conflict",
          `Schedule "${id}" is still at work on its last start. Wait for that to end.`,
        );
      }
      await handle.trigger(toOverlapPolicy(overlap));
    });
  }

  /** Runs and jobs that have started continue. */
  delete(id: string): Promise<void> {
    return this.withHandle(id, (handle) => handle.delete());
  }

  private async withHandle<T>(
    id: string,
    use: (handle: ScheduleHandle) => Promise<T>,
    client = this.store.temporal.schedule,
  ): Promise<T> {
    try {
      return await use(client.getHandle(await resolveScheduleId(this.store, id)));
    } catch (error) {
      if (!(error instanceof ScheduleNotFoundError)) throw error;
      throw new PerdureError("not_found", `There is no schedule ${JSON.stringify(id)}. Check the id.`);
    }
  }
}

/** Reads a payload that is under another key, or unreadable, as `null`, so that an update replaces it. */
function createUpdateClient({ connection, namespace, codec }: Store): ScheduleClient {
  const decodeIfCurrent = async (payload: Payload): Promise<Payload[]> =>
    (await codec.usesCurrentKey(payload).catch(() => false))
      ? codec.decode([payload])
      : [defaultPayloadConverter.toPayload(null)];
  const encode = (payloads: Payload[]): Promise<Payload[]> => codec.encode(payloads);
  const decode = async (payloads: Payload[]): Promise<Payload[]> =>
    (await Promise.all(payloads.map(decodeIfCurrent))).flat();
  return new ScheduleClient({ connection, namespace, dataConverter: { payloadCodecs: [{ encode, decode }] } });
}

const isValidId = (id: string): boolean =>
  typeof id === "string" && /^[\w.-]+$/.test(id) && id.length <= limits.idLength;

function toSchedule({ action, state, info }: ScheduleDescription): Schedule {
  const [work, timing] = action.args as [ScheduledWork, Timing];
  const due = state.paused ? [] : info.nextActionTimes;
  const occurrences = due.map((time) => getFirstOccurrence(work, time.getTime()));
  const next = due.filter((_, index) => occurrences.indexOf(occurrences[index] ?? 0) === index);
  return {
    id: work.scheduleId,
    ...timing,
    ...("run" in work
      ? { agent: work.run.agent, input: work.run.input }
      : { agent: work.job.agent, batch: work.job.batch }),
    paused: state.paused,
    next: next.map((time) => time.toISOString()),
    lastStartedAt: info.recentActions.at(-1)?.takenAt.toISOString(),
  };
}
