import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { afterAll, describe, expect, it } from "vitest";
import { writeResults } from "../../dist/cli/batch/results.js";
import { readRows } from "../../dist/cli/batch/rows.js";
import { Spool } from "../../dist/cli/batch/spool.js";

const directory = mkdtempSync(join(tmpdir(), "results-"));
afterAll(() => rmSync(directory, { recursive: true }));

/** Writes the results for the rows in `csv` and returns the file's text. `outputs` are spooled in reverse order. */
async function renderResults(csv: string, outputs: unknown[], name = "results.csv", flags = {}) {
  const [inputPath, out] = [join(directory, "rows.csv"), join(directory, name)];
  writeFileSync(inputPath, csv);
  const file = await readRows(inputPath, {});
  const spool = new Spool(file.rowCount);
  for (const [index, output] of [...outputs.entries()].reverse()) {
    spool.put({ index, key: String(index), runId: `job.${index}`, status: "completed", output });
  }
  await writeResults(file, spool, { out, ...flags });
  return readFileSync(out, "utf8");
}

describe("a results file", () => {
  it("keeps the order of the rows and of the columns, and the input's own `status`", async () => {
    expect(
      await renderResults("id,2026,status\n007,-5.00,new\n008,1,old\n", [{ ok: true }, { cents: -5, tags: ["a"] }]),
    ).toBe(
      "id,2026,status,result.status,output.cents,output.tags,output.ok,error,runId\n" +
        "007,-5.00,new,completed,,,true,,job.0\n" +
        '008,1,old,completed,-5,"[""a""]",,,job.1\n',
    );
  });

  it.each(["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t=1", "＝1"])(
    "escapes %j so that a spreadsheet does not evaluate it",
    async (text) => {
      for (const [name, delimiter] of Object.entries({ "results.csv": ",", "results.tsv": "\t" })) {
        const results = await renderResults(`id,note\n1,"${text}"\n2,b\n`, [text, { field: text }], name);
        const escaped = `'${text}`;
        expect(parse(results, { columns: true, delimiter })).toMatchObject([
          { note: escaped, output: escaped },
          { "output.field": escaped },
        ]);
      }
    },
  );

  it("does not escape formulas in JSON", async () => {
    const row = { id: "007", note: "=1", status: "completed", output: "=2", runId: "job.0" };
    expect(JSON.parse(await renderResults("id,note\n007,=1\n", ["=2"], "results.json"))).toEqual([row]);
    expect(JSON.parse(await renderResults("id,note\n007,=1\n", ["=2"], "results.jsonl"))).toEqual(row);
  });

  it("has a header even with no rows, after a byte-order mark with --bom", async () => {
    expect(await renderResults("id,note\n", [], "results.csv", { bom: true })).toBe(
      "\uFEFFid,note,status,output,error,runId\n",
    );
  });
});
