/** `PERDURE_DEBUG=1` turns off the overrides that trade diagnostics for speed or memory. */
export const isDebugMode = (): boolean => process.env.PERDURE_DEBUG === "1";
