import workerThreads from "node:worker_threads";

type ThreadArguments = ConstructorParameters<typeof workerThreads.Worker>;

/**
 * Applies `rewrite` to the arguments of each thread that `createThreads` constructs synchronously. The SDK has no option
 * for them, so the constructor is replaced for this call, during which no other code can run.
 */
export function withThreadArguments<T>(
  rewrite: (...args: ThreadArguments) => ThreadArguments,
  createThreads: () => T,
): T {
  const { Worker } = workerThreads;
  workerThreads.Worker = class extends Worker {
    constructor(...args: ThreadArguments) {
      super(...rewrite(...args));
    }
  };
  try {
    return createThreads();
  } finally {
    workerThreads.Worker = Worker;
  }
}
