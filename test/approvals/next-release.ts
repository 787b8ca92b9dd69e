import { nextRelease } from "./releases.js";

export const { agents, tools } = nextRelease;
