// Histories recorded by earlier versions must replay, and be readable, with the current code.
// `npm run record:histories` re-records an unreleased version. For a released one, use `patched()`.
import proto from "@temporalio/proto";
import { DefaultLogger, Runtime, Worker } from "@temporalio/worker";
import { describe, expect, it } from "vitest";
import { Client } from "../../dist/client/client.js";
import { eventTypes } from "../../dist/protocol/events.js";
import { workflowTypes } from "../../dist/protocol/stored-names.js";
import { Codec } from "../../dist/store/codec.js";
import { Store } from "../../dist/store/store.js";
import {
  bundleCustomWorkflow,
  createMemoryStorage,
  type Execution,
  loadRecordings,
  type Recording,
  readRunsAndJobs,
} from "./recording.js";
import { encryptionKeys } from "./scenarios.js";

const { history, workflowservice } = proto.temporal.api;
const CLOSE_EVENT_ONLY = 2;
const NOT_FOUND = 5;

Runtime.install({ logger: new DefaultLogger("ERROR", () => {}), shutdownSignals: [] });

const recordings = loadRecordings();
const executions = recordings.flatMap(([name, recording]) =>
  recording.executions.map((execution) => ({ name, ...execution })),
);
const blobs = Object.assign({}, ...recordings.map(([, recording]) => recording.blobs));
const codec = new Codec({ encryptionKeys, storage: createMemoryStorage(blobs) });
const parseHistory = (execution: Execution) => history.v1.History.fromObject(execution.history);
const isCustomWorkflow = ({ type }: Execution) => type === "ownWorkflow";

/** Replays the `selected` executions, and returns one message for each that fails. */
async function getReplayErrors(
  selected: typeof executions,
  workflowBundle: any = { codePath: "dist/workflow-bundle.js" },
) {
  const histories = selected.map((execution) => ({ workflowId: execution.id, history: parseHistory(execution) }));
  const options = { workflowBundle, dataConverter: { payloadCodecs: [codec] } };
  const errors: string[] = [];
  let replayedCount = 0;
  for await (const { error } of Worker.runReplayHistories(options, histories)) {
    const { name, id } = selected[replayedCount++];
    if (error) errors.push(`${name}, ${id}: ${error.message}`);
  }
  expect(replayedCount).toBe(selected.length);
  return errors;
}

/** Creates a client that reads from a recording instead of a server. */
function createRecordingClient({ executions }: Recording) {
  const findExecution = ({ execution: { workflowId, runId } }) =>
    executions.findLast(({ id, execution }) => id === workflowId && execution === (runId ?? execution))!;
  const workflowService = {
    async describeWorkflowExecution(request) {
      const { description } = findExecution(request) ?? {};
      if (!description) throw Object.assign(new Error("Not found."), { code: NOT_FOUND, details: "", metadata: {} });
      return workflowservice.v1.DescribeWorkflowExecutionResponse.fromObject(description);
    },
    async getWorkflowExecutionHistory(request) {
      const { events } = parseHistory(findExecution(request));
      return { history: { events: request.historyEventFilterType === CLOSE_EVENT_ONLY ? events.slice(-1) : events } };
    },
    getWorkflowExecutionHistoryReverse: async (request) => ({
      history: { events: parseHistory(findExecution(request)).events.reverse() },
    }),
  };
  const connection = { workflowService, withAbortSignal: (_signal, call) => call() };
  return new Client(new Store({ namespace: "default", taskQueue: "recorded", codec }, connection));
}

/** Returns the input that each execution of `workflowType` passed to continue-as-new. */
function readContinueAsNewInputs(workflowType: string) {
  const attributes = executions
    .filter(({ type }) => type === workflowType)
    .flatMap(
      (execution) => parseHistory(execution).events.at(-1)?.workflowExecutionContinuedAsNewEventAttributes ?? [],
    );
  return Promise.all(attributes.map(({ input }) => codec.read(input?.payloads?.[0])));
}

describe("recorded histories", () => {
  it("include every workflow type, every event type and an open run", () => {
    expect(executions.map(({ type }) => type)).toEqual(expect.arrayContaining(Object.values(workflowTypes)));
    const readings = recordings.flatMap(([, recording]) => Object.values(recording.readings));
    expect(readings.some(({ summary }) => summary.approvals?.length > 0)).toBe(true);
    const recordedEventTypes = readings.flatMap(({ events = [] }) => events.map(({ type }) => type));
    expect(eventTypes.filter((type) => !recordedEventTypes.includes(type))).toEqual([]);
  });

  it("include a run's continue-as-new", async () => {
    expect(await readContinueAsNewInputs(workflowTypes.run)).not.toEqual([]);
  });

  it("include a job's continue-as-new, with items running, waiting for approval and pending", async () => {
    expect(await readContinueAsNewInputs(workflowTypes.job)).toContainEqual(
      expect.objectContaining({ waiting: [[0, 1]], running: [1], fresh: [[2, 3]] }),
    );
  });

  it("replay with the current workflows", async () => {
    expect(await getReplayErrors(executions.filter((execution) => !isCustomWorkflow(execution)))).toEqual([]);
  });

  it("replay with the current `invoke` and `ask`", async () => {
    expect(executions.some(isCustomWorkflow)).toBe(true);
    expect(await getReplayErrors(executions.filter(isCustomWorkflow), await bundleCustomWorkflow())).toEqual([]);
  });

  it("fail to replay if the workflow's commands differ", async () => {
    const run = JSON.stringify(executions.find(({ name }) => name.endsWith("tools.json.gz")));
    const changed = JSON.parse(run.replaceAll('"callTool"', '"somethingElse"'));
    expect(await getReplayErrors([changed])).toEqual([expect.stringMatching(/nondeterminism/i)]);
  });

  // A client may return additional fields, but must not drop or change any.
  it.for(recordings)("return the same data as when they were recorded: %s", async ([, recording]) => {
    expect(Object.keys(recording.readings)).not.toEqual([]);
    expect(await readRunsAndJobs(createRecordingClient(recording), recording.executions)).toMatchObject(
      recording.readings,
    );
  });
});
