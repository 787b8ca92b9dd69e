// Runs `perdure worker` as a child of `perdure dev`. Drains and exits when the parent disconnects or dies.
export {};

if (!process.connected) process.exit();
process.on("disconnect", () => process.emit("SIGTERM", "SIGTERM") || process.exit());
await import("../main.js");
