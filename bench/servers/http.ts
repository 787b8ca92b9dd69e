import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import type { Server } from "./process.js";

/** Serves `listener` on a free loopback port. The returned `address` is the server's origin. */
export async function startHttpServer(listener: RequestListener): Promise<Server> {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    address: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    pid: undefined,
    async stop() {
      server.close().closeAllConnections();
    },
  };
}
