import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "csv-stringify/sync";
import * as fc from "fast-check";
import { afterAll, describe, expect, it } from "vitest";
import { readRows } from "../../dist/cli/batch/rows.js";

const directory = mkdtempSync(join(tmpdir(), "rows-"));
afterAll(() => rmSync(directory, { recursive: true }));

async function readInputs(content: string | Buffer, flags = {}, name = "rows.csv") {
  writeFileSync(join(directory, name), content);
  const file = await readRows(join(directory, name), flags);
  return (await Array.fromAsync(file.rows())).map(({ input }) => input);
}

const clean = 'id,amount,note\n007,"1,50",plain\n008,2.10,"two\nlines"\n';
const semicolons = 'id;amount;note\n007;1,50;plain\n008;2.10;"two\nlines"\n';
const rows = [
  { id: "007", amount: "1,50", note: "plain" },
  { id: "008", amount: "2.10", note: "two\nlines" },
];

describe("a delimited file", () => {
  it.each(
    Object.entries({
      clean,
      "a byte-order mark": `\uFEFF${clean}`,
      CRLF: clean.replaceAll("\n", "\r\n"),
      CR: clean.replaceAll("\n", "\r"),
      "no last line break": clean.trimEnd(),
      semicolons,
      tabs: semicolons.replaceAll(";", "\t"),
      "a sep= line": `sep=;\n${semicolons}`,
      "blank rows": `\n${clean.replace("\n008", "\n\n,,\n  \n008")},,\n`,
      "a title": `Claims\n${clean}`,
      "a padded title": `Claims,,\nMarch,,\n,,\n${clean}`,
      "a title with a comma": `Claims, March\n${clean}`,
      "a title with as many commas as the header": `Claims, March, all teams\n\n${clean}`,
      "a title with commas above semicolons": `Claims, March, all teams\n\n${semicolons}`,
      "labels above the header": `Exported:,2027-01-31,\n\n${clean}`,
      "empty columns": ',id,amount,note,,\n,007,"1,50",plain,,\n,008,2.10,"two\nlines",,\n',
      "a title above an empty first column": 'Claims,,,\n,id,amount,note\n,007,"1,50",plain\n,008,2.10,"two\nlines"\n',
      "a space after each comma": 'id, amount, note\n007, "1,50", plain\n008, 2.10,"two\nlines"\n',
      "spaces around names": clean.replace("id,amount,note", "id , amount,note "),
    }),
  )("yields the same rows with %s", async (_, content) => {
    expect(await readInputs(content)).toEqual(rows);
  });

  it.each([
    ['item,size\nnail, 5" long \n', {}, [{ item: "nail", size: ' 5" long ' }]],
    [
      "question\nWhy, though?\nHow?\nWhat; when?\n",
      {},
      ["Why, though?", "How?", "What; when?"].map((question) => ({ question })),
    ],
    [",name\n0,bolt\n", {}, [{ column1: "0", name: "bolt" }]],
    [
      "id,note\n1,\n2,late\n",
      {},
      [
        { id: "1", note: "" },
        { id: "2", note: "late" },
      ],
    ],
    ["007,bolt\n", { header: false }, [{ column1: "007", column2: "bolt" }]],
    ["by,clerk-1\nid,note\n1,a\n", { headerLine: 2 }, [{ id: "1", note: "a" }]],
    ["a,b;c\n1,2;3\n", { delimiter: ";" }, [{ "a,b": "1,2", c: "3" }]],
    [
      "firm,due\nAcme,5\nTotal,7\n",
      { allRows: true },
      [
        { firm: "Acme", due: "5" },
        { firm: "Total", due: "7" },
      ],
    ],
    ["", {}, []],
    ["id,note\n", {}, []],
  ])("preserves the cell text of %j", async (content, flags, expected) => {
    expect(await readInputs(content, flags)).toEqual(expected);
  });

  it.each([
    [Buffer.from("id,note\n1,ok\n2,caf\xe9\n", "latin1"), {}, "line 3: this is not UTF-8"],
    [Buffer.from("id,note\n1,ok\n", "utf16le"), {}, "line 1: this contains a NUL character, as UTF-16 does"],
    ["a,b;c\n1,2;3\n", {}, 'line 1: the columns could be split by "," or by ";"'],
    ["id,note\n1,ok\n2,one, two\n3,ok\n", {}, "line 3: the row has 3 cells, but line 1 has 2"],
    ["id,note\n1,one,two\n", {}, "line 2: the row has 3 cells"],
    ["name, size\nbolt,large\nnut,small\n", {}, "line 1: this could be a title"],
    ["by,clerk\n\nid,note\n1,a\n", {}, "line 1: this could be a title"],
    ['id,note\n1,"a\nb"\nTotal\n', {}, "line 4: the row has 1 cell"],
    ['id,note\n1,ok\n2,"open\n3,ok\n', {}, "line 3: a quote opens here"],
    ['id,note\n1,"open\n2,ok\n3,"shut"\n', {}, "line 2: a quote opens here"],
    ["id,due,note\n1,5,a\n2,7,b\nTotal,12,\n", {}, "line 4: this looks like a row of totals"],
    ["id,team,due\n1,a,5\n,Subtotal a:,$5.00\n2,b,7\n", {}, "line 3: this looks like a row of totals"],
    ["id,due,weight\n,EUR,(kg)\n1,5,0.2\n", {}, "line 2: this looks like a row of units"],
    ["# Exported in March\ntext\nWhy?\n", {}, "line 1: this could be a title"],
    ["Source: helpdesk\ntext\nWhy?\n", {}, "line 1: this could be a title"],
    ["id,id\n1,2\n", {}, 'line 1: two columns are named "id"'],
    ["007,bolt\n008,nut\n", {}, 'line 1: "007" looks like data'],
    ["id,,note\na,b,c\nd,e,f\n", {}, "line 1: this could be a title"],
    ["id,,note\n\na,b,c\nd,e,f\n", {}, "line 1: this could be a title"],
    ["Questions\n\ntext\nWhy?\n", {}, "line 1: this could be a title"],
    ["id,note\n1,a\nid,note\n", {}, "line 3: this repeats the header"],
    ["id,note\n1,a\n\n1,b\n", { key: "id" }, 'line 4: the key "1" is also on line 2'],
    ["id,note\n,a\n", { key: "id" }, 'line 2: the key "id" is ""'],
    ["id,note\n1,a\n", { key: "ID" }, "Set --key to one of: id, note"],
  ])("is rejected if it is ambiguous or malformed (%#)", async (content, flags, message) => {
    await expect(readInputs(content, flags)).rejects.toThrow(message);
  });

  it("either round-trips arbitrary cells or is rejected", async () => {
    const cell = fc.string({ unit: fc.constantFrom(...'a0 ,;\t"\n=é'), maxLength: 5 });
    const table = fc.array(fc.record({ id: fc.constantFrom("007", "x"), left: cell, right: cell }), { maxLength: 5 });
    let rejectedCount = 0;
    const property = fc.property(
      table,
      fc.constantFrom(",", ";", "\t"),
      fc.constantFrom("", "Claims\n"),
      async (expected, delimiter, title) => {
        const text = title + stringify(expected, { delimiter, header: true, columns: ["id", "left", "right"] });
        const actual = await readInputs(text).catch(() => void rejectedCount++);
        if (actual) expect(actual).toEqual(expected);
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 100 });
    expect(rejectedCount).toBeLessThan(5);
  });
});

describe("a JSON file", () => {
  const lines = rows.map((row) => JSON.stringify(row));
  it.each([
    ["rows.json", JSON.stringify(rows)],
    ["rows.json", `\uFEFF${JSON.stringify(rows, null, 2).replaceAll("\n", "\r\n")}`],
    ["rows.jsonl", `\n${lines.join("\r\n\r\n")}`],
    ["rows.json", lines.join("\n")],
    ["rows.txt", lines.join("\n")],
  ])("yields the same rows in every layout (%#)", async (name, content) => {
    expect(await readInputs(content, {}, name)).toEqual(rows);
  });

  it("keeps every digit of a long number", async () => {
    const content = '{"account": 12345678901234567891, "cents": 1500, "rate": 1.50, "note": "a 99999999999999999999"}';
    expect(await readInputs(content, {}, "rows.jsonl")).toEqual([
      { account: "12345678901234567891", cents: 1500, rate: 1.5, note: "a 99999999999999999999" },
    ]);
  });

  it.each([
    ['[\n{"a": 1},\n{"a": 2,}\n]', "line 3: this is not JSON: a comma before the closing bracket"],
    ['{"a": NaN}', "line 1: this is not JSON: invalid symbol at column 7 (NaN)"],
    ['{"a": 1}\n{"a": 007}\n', "line 2: this is not JSON"],
    ['{"a": 1}\n{"a": 1, "a": 2}\n', 'line 2: the property "a" is duplicated'],
    ['{\n  "rows": [1]\n}', "line 1: the file contains an object"],
    ['{"rows": [{"a": 1}, {"a": 2}]}', "line 1: the file contains an object"],
    ['["a",\n""]', "line 2: the row is empty"],
    ['["a",\nnull]', "line 2: the row is empty"],
  ])("is rejected with the line number of the error (%#)", async (content, message) => {
    await expect(readInputs(content, {}, "rows.json")).rejects.toThrow(message);
  });
});
