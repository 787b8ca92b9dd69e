// The entry point of the workflow thread: it removes two costs and then runs the SDK's entry point. No application code
// runs on this thread. CommonJS, so that the thread does not load the ES module loader.
import path = require("node:path");
import vm = require("node:vm");
import workerThreads = require("node:worker_threads");

const sdkEntryPath: string = workerThreads.workerData;

// The hook runs twice for every promise, only to collect stack traces, which the prebuilt bundle does not have.
const { globalHandlers }: { globalHandlers: { setPromiseHook(): void } } = require(
  path.join(path.dirname(sdkEntryPath), "vm-shared.js"),
);
globalHandlers.setPromiseHook = () => {};

// A contextified global object calls into C++ on each access, and the SDK swaps all globals to switch workflows.
const { createContext } = vm;
vm.createContext = (_sandbox, options) => createContext(vm.constants.DONT_CONTEXTIFY, options);

require(sdkEntryPath);
