import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { ConsoleStatus } from "../../api/types.js";

export const ConsoleStatusContext = createContext<ConsoleStatus | undefined>(undefined);

/** The signed-in user and the worker count, or `undefined` until `GET /status` responds. */
export const useConsoleStatus = (): ConsoleStatus | undefined => useContext(ConsoleStatusContext);
