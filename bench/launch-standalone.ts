// Compiles and runs the benchmark in the directory named by the first argument, without installing the peers.
import { compileBenchmarks, linkEngine } from "./setup/install.js";

const [name] = process.argv.splice(2, 1);
linkEngine(import.meta.dirname);
compileBenchmarks(import.meta.dirname);
await import(new URL(`dist/${name}/main.js`, import.meta.url).href);
