// `perdure/testing`: for users' own tests.
export { type ScriptedModel, type ScriptedRequest, type ScriptedStep, scriptedModel } from "./scripted-model.js";
export { type TestEngine, testEngine } from "./test-engine.js";
