// Runs inside the workflow bundle, so it affects only the workflows' V8 context.
// The SDK captures a stack trace for every promise in a workflow, which would be most of a turn's CPU time.
// V8 captures none when `Error.stackTraceLimit` is absent. With a limit of 0 the SDK would still format each one.
Reflect.deleteProperty(Error, "stackTraceLimit");
