// Installs the peer, then compiles and runs the load benchmark.
import { join } from "node:path";
import { compileBenchmarks, installPeers } from "../setup/install.js";

const benchDirectory = join(import.meta.dirname, "..");
installPeers(benchDirectory);
compileBenchmarks(benchDirectory);
await import(new URL("../dist/load/main.js", import.meta.url).href);
