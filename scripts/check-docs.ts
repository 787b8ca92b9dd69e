// Type-checks every ```ts block of the manual as a separate module, and checks the links between its pages.
// A block whose first line is a file name, such as `// agents.ts`, can be imported by later blocks on its page.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

// Inside the package, so that examples can import it by its own name.
const outputDirectory = ".cache/docs";
const pages = [".", "docs"].flatMap((directory) =>
  readdirSync(directory)
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(directory, name)),
);

/** Writes one file for each example and returns their count. Line numbers are preserved, for compiler errors. */
function extractExamples(page: string): number {
  const text = readFileSync(page, "utf8");
  const blocks = [...text.matchAll(/^ *```(?:ts|typescript)\n(.*?)^ *```$/gms)];
  mkdirSync(join(outputDirectory, page), { recursive: true });
  for (const { 1: code = "", index } of blocks) {
    const line = text.slice(0, index).split("\n").length;
    const getExamplePath = (name: string): string => join(outputDirectory, page, name);
    const declaredName = /^ *\/\/ ([\w-]+\.ts)\b/.exec(code)?.[1];
    const name = declaredName && !existsSync(getExamplePath(declaredName)) ? declaredName : `line-${line}.ts`;
    writeFileSync(getExamplePath(name), `${"\n".repeat(line)}${code}\nexport {};\n`);
  }
  return blocks.length;
}

function findTypeErrors(): string[] {
  const compilerOptions = {
    module: "NodeNext",
    target: "ES2026",
    types: ["node"],
    strict: true,
    skipLibCheck: true,
    allowImportingTsExtensions: true,
  };
  writeFileSync(join(outputDirectory, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  const tsc = spawnSync("npx", ["tsc", "--noEmit", "--pretty", "false", "-p", outputDirectory], { encoding: "utf8" });
  if (tsc.status === 0) return [];
  return [`${tsc.stdout}${tsc.stderr}`.replace(/^\.cache\/docs\/(.*\.md)\/.*?\((\d+),\d+\)/gm, "$1:$2")];
}

const readWithoutCodeBlocks = (page: string): string => readFileSync(page, "utf8").replace(/^ *```.*?^ *```$/gms, "");

const listAnchors = (page: string): string[] =>
  [...readWithoutCodeBlocks(page).matchAll(/^#+ (.*)/gm)].map(([, heading = ""]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const findBrokenLinks = (page: string): string[] =>
  [...readWithoutCodeBlocks(page).matchAll(/\]\((?!\w+:)([^)#\s]*)(?:#([^)]*))?\)/g)].flatMap(
    ([link, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      const isValid = existsSync(target) && (!anchor || listAnchors(target).includes(anchor));
      return isValid ? [] : [`${page}: the target of link ${link.slice(1)} does not exist`];
    },
  );

rmSync(outputDirectory, { recursive: true, force: true });
const exampleCount = pages.map(extractExamples).reduce((sum, count) => sum + count, 0);
const problems = [...findTypeErrors(), ...pages.flatMap(findBrokenLinks)];
console.log([...problems, `Checked ${exampleCount} examples and the links of ${pages.length} pages.`].join("\n"));
process.exitCode = problems.length > 0 ? 1 : 0;
