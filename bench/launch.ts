// Installs the peers, then compiles and runs the side-by-side benchmark.
import { compileBenchmarks, installPeers } from "./setup/install.js";

installPeers(import.meta.dirname);
compileBenchmarks(import.meta.dirname);
await import(new URL("dist/main.js", import.meta.url).href);
