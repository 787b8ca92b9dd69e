// Recorded provider traffic. It cannot be redistributed, so PERDURE_RECORDINGS names the directory that contains it.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type MockServer, toEventStream } from "./mock-server.js";
import type { ProviderName } from "./wire-formats.js";

export interface Recording {
  name: string;
  provider: ProviderName;
  exchanges: { request: any; response: { status: number; headers: any; body: string }; expect: any }[];
}

const recordingsDirectory = process.env.PERDURE_RECORDINGS;

export const recordings: Recording[] = (recordingsDirectory ? readdirSync(recordingsDirectory) : [])
  .filter((file) => file.endsWith(".json"))
  .map((file) => ({ name: file.slice(0, -5), ...JSON.parse(readFileSync(join(recordingsDirectory!, file), "utf8")) }));

/** Responds to each request with the next recorded response, and with 400 after the last one. */
export function replayRecording(mockServer: MockServer, { provider, exchanges }: Recording, otherModelId?: string) {
  const requests: any[] = [];
  const { request } = exchanges[0]!;
  const modelId = otherModelId ?? request?.body.model ?? /models\/(.+):/.exec(request?.path ?? "")?.[1];
  const model = mockServer.createModel(
    provider,
    (raw, response) => {
      const recorded = exchanges[requests.push(JSON.parse(raw)) - 1]?.response;
      if (!recorded) return response.writeHead(400).end('{"message":"The recording has ended."}');
      const { status, headers, body } = recorded;
      if (status !== 200 || !headers["content-type"].includes("json"))
        return response.writeHead(status, headers).end(body);
      response.writeHead(200, { "content-type": "text/event-stream" }).end(toSingleChunkStream(JSON.parse(body)));
    },
    modelId,
  );
  return { model, requests };
}

/** The engine always streams, so a completion recorded as plain JSON is framed as a stream of one chunk. */
const toSingleChunkStream = ({ choices, ...completion }) =>
  toEventStream([{ ...completion, choices: choices.map(({ message, ...choice }) => ({ ...choice, delta: message })) }]);
