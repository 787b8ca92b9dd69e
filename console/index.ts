// `perdure/console`: the HTTP API and the web UI, to mount in any server.
export { type Authenticate, type ConsoleOptions, createConsole, type PerdureConsole } from "./app.js";
