import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

export type OutageKind = "refused" | "stalled";

/** Proxies `upstream` on loopback. An outage resets every connection, or holds back their bytes. */
export async function startOutageProxy(upstream: string) {
  const { hostname: host, port } = new URL(`http://${upstream}`);
  const sockets = new Set<Socket>();
  let outage: OutageKind | undefined;
  const applyOutage = (socket: Socket): void => {
    if (outage === "refused") socket.destroy();
    else if (outage === "stalled") socket.pause();
    else socket.resume();
  };
  const forwardBytes = (source: Socket, target: Socket): void => {
    sockets.add(source);
    source.on("data", (bytes) => target.write(bytes));
    source.on("error", () => {});
    source.on("close", () => sockets.delete(source) && target.destroy());
    applyOutage(source);
  };
  const server = createServer({ noDelay: true }, (clientSocket) => {
    const serverSocket = connect({ host, port: Number(port), noDelay: true });
    forwardBytes(clientSocket, serverSocket);
    forwardBytes(serverSocket, clientSocket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const setOutage = (kind?: OutageKind): void => {
    outage = kind;
    sockets.forEach(applyOutage);
  };
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    setOutage,
    [Symbol.dispose](): void {
      setOutage("refused");
      server.close();
    },
  };
}
