// Installs and builds when needed, so that `npm start` and `npm test` work on a fresh clone.
import { execSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

const getModifiedTime = (path) => (existsSync(path) ? statSync(path).mtimeMs : 0);
const listFiles = (path) =>
  existsSync(path) && statSync(path).isDirectory()
    ? readdirSync(path, { recursive: true }).map((file) => join(path, file))
    : [path];

function runStep(description, command) {
  console.error(`${description}…`);
  execSync(command, { stdio: ["ignore", 2, 2] });
}

const { dependencies, devDependencies } = JSON.parse(readFileSync("package.json", "utf8"));
const hasMissingDependency = Object.keys({ ...dependencies, ...devDependencies }).some(
  (name) => !existsSync(join("node_modules", name)),
);
if (hasMissingDependency)
  runStep(
    "Installing dependencies",
    "npm install --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error",
  );

const sources = JSON.parse(readFileSync("tsconfig.build.json", "utf8")).include.flatMap(listFiles);
const builtAt = getModifiedTime("dist/workflow-bundle.js");
if (sources.some((source) => getModifiedTime(source) > builtAt)) runStep("Building", "npm run --silent build");
