import createPayerOptions from "../crashes/app.js";

/** `variant` holds additional worker options. */
export default (parameters) => ({ ...createPayerOptions(parameters), ...parameters.variant });
