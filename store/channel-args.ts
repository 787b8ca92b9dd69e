import type { ConnectionOptions } from "@temporalio/client";
import { isLoopback } from "../protocol/loopback.js";

export function getChannelArgs(address: string): ConnectionOptions["channelArgs"] {
  return {
    "grpc.max_receive_message_length": 128 * 1024 * 1024,
    "grpc.max_reconnect_backoff_ms": 1000,
    // gRPC applies `https_proxy` to every address that `no_proxy` omits, but a proxy cannot reach this host's loopback.
    "grpc.enable_http_proxy": isLoopback(address) ? 0 : 1,
  };
}
