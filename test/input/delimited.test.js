import { gzipSync } from "node:zlib";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { categorify, Dataset, derive, select, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { literal, query, readRows } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { tune } from "../support/jobs.js";
import { convert, convertText, kindsOf, workflowOf, writeFiles } from "./support.js";

const CLEAN = "name,price,day,ok\nZoë,1234.5,2024-01-05,true\nBo,,2024-02-17,false\n";
const ROWS = [
  { name: "Zoë", price: 1234.5, day: new Date("2024-01-05"), ok: true },
  { name: "Bo", price: null, day: new Date("2024-02-17"), ok: false },
];
const lines = (count, line) => Array.from({ length: count }, (_, at) => `${line(at)}\n`).join("");

describe("a file as people save it", () => {
  test.each(
    Object.entries({
      clean: CLEAN,
      "a byte order mark and CRLF": `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`,
      "CR, and no last line end": CLEAN.trim().replaceAll("\n", "\r"),
      "UTF-16 with tabs": Buffer.from(`\ufeff${CLEAN.replaceAll(",", "\t")}`, "utf16le"),
      "windows-1252": Buffer.from(CLEAN, "latin1"),
      "padding and quotes": CLEAN.replace(/[^,\n]+/g, ' "$&"  '),
      "blank rows": `\n${CLEAN.replaceAll("\n", "\n\n \n,\n")}`,
      "a title": `Sales report,,,\nExported on Jan 5, 2024\n\n${CLEAN}`,
      "trailing delimiters": CLEAN.replaceAll("\n", ",\n"),
      German: "sep=;\nname;price;day;ok\nZoë;1.234,50;05.01.2024;TRUE\nBo;;17.02.2024;FALSE\n",
      American: 'name,price,day,ok\nZoë,"1,234.50",1/5/2024,Yes\nBo,N/A,2/17/2024,No\n',
      "month names": "name|price|day|ok\nZoë|1.2345e+03|05-Jan-2024|t\nBo|\\N|Feb 17, 2024|f\n",
      "gzip in two members": Buffer.concat([gzipSync(CLEAN.slice(0, 30)), gzipSync(CLEAN.slice(30))]),
    }),
  )("%s", async (_, contents) => {
    expect((await convertText(contents)).rows).toEqual(ROWS);
  });

  test("zstd", async () => {
    const path = workspace()("data.csv.zst");
    const source = "SELECT range AS n, md5(range::text) AS key FROM range(30000)";
    await query(`COPY (${source}) TO ${literal(path)}`);
    expect((await convert(path)).rows).toEqual(await query(source));
  });

  test("no header", async () => {
    const { rows, warnings } = await convertText("a,1\nb,2\n");
    expect(rows).toEqual([
      { column1: "a", column2: 1n },
      { column1: "b", column2: 2n },
    ]);
    expect(warnings.join()).toContain("--names");
    expect(kindsOf(await Dataset.open(writeFiles({ a: "1\t2\t3\tx\n" })("a"), { names: "y,I1..I2,C" }))).toEqual({
      y: "int64",
      I1: "int64",
      I2: "int64",
      C: "string",
    });
  });
});

describe("nothing is misread", () => {
  test.each([
    ["ids past 2^53", ["9007199254740993", "-9223372036854775808"], [9007199254740993n, -9223372036854775808n]],
    ["ids past 2^63", ["18446744073709551615", "1"], [18446744073709551615n, 1n]],
    ["ids past 2^64", ["18446744073709551616", "1"], ["18446744073709551616", "1"]],
    ["large ids beside floats", ["9007199254740993", "0.5"], ["9007199254740993", "0.5"]],
    ["large ids with a point", ["9007199254740993.0", "1.00"], ["9007199254740993.0", "1.00"]],
    ["large floats with a point", ["9007199254740994.0", "1.00"], [9007199254740994, 1]],
    ["leading zeros", ["10", "007"], ["10", "007"]],
    ["phone numbers", ["+15551234567", "+4915112345678"], ["+15551234567", "+4915112345678"]],
    ["hex keys", ["12e45678", "12345678"], ["12e45678", "12345678"]],
    ["hex keys that are valid floats", ["12345e12", "12345678"], ["12345e12", "12345678"]],
    ["short hex keys", ["12e4", "1234", "7E10"], ["12e4", "1234", "7E10"]],
    ["short hex keys beside a plain one", ["12e4", "12e5", "ab12"], ["12e4", "12e5", "ab12"]],
    ["exponents beside a point", ["12e4", "0.5"], [120000, 0.5]],
    ["exponents beside a sign", ["12e4", "1e-2"], [120000, 0.01]],
    ["Norway and Namibia", ["NO", "NA"], ["NO", "NA"]],
    ["yes and no", ["NO", "NA", "YES"], [false, null, true]],
    ["integers with blanks", ["1", "", "3"], [1n, null, 3n]],
    ["NA among words", ["NA", "FR"], ["NA", "FR"]],
    ["a lone letter", ["F", "F"], ["F", "F"]],
    ["a day that does not exist", ["2023-02-28", "2023-02-29"], ["2023-02-28", "2023-02-29"]],
    [
      "zones",
      ["2024-02-29T12:00:00.5+02:00", "2024-03-01 00:00:00Z"],
      [new Date("2024-02-29T10:00:00.5Z"), new Date("2024-03-01")],
    ],
  ])("%s", async (_, cells, values) => {
    expect((await convertText(`x\n${cells.join("\n")}\n`)).rows.map(({ x }) => x)).toEqual(values);
  });

  test("floats and times are those of JavaScript", async () => {
    const float = fc.oneof(
      fc.double({ noNaN: true }).map((value) => value.toExponential()),
      fc.tuple(fc.bigInt(0n, 10n ** 19n), fc.integer({ min: 1, max: 22 })).map(([digits, places]) =>
        String(digits)
          .padStart(places + 1, "0")
          .replace(new RegExp(`(?=\\d{${places}}$)`), "."),
      ),
    );
    const time = fc.date({ min: new Date("1600-01-01"), max: new Date("2300-01-01"), noInvalidDate: true });
    const isLargeId = (text) => /^\d{16,}\.0+$/.test(text);
    const cases = fc.sample(fc.tuple(float, time), { numRuns: 20_000, seed: 1 }).filter(([x]) => !isLargeId(x));
    const { rows } = await convertText(
      `x,t\n${lines(cases.length, (at) => `${cases[at][0]},${cases[at][1].toISOString()}`)}`,
    );
    expect(rows.map(({ x, t }) => [x, t.getTime()])).toEqual(cases.map(([x, t]) => [Number(x), t.getTime()]));
  });

  test("a row of only delimiters is a row of nulls, unless it is to be skipped", async () => {
    const [full, empty] = [
      { a: 1n, b: 2n },
      { a: null, b: null },
    ];
    const kept = await convertText(",\n1,2\n\n,\n", { names: "a,b" });
    expect(kept.rows).toEqual([empty, full, empty]);
    expect(kept.warnings.join()).toMatch(/nulls: 2.*--empty-rows skip/);
    expect(await convertText("a,b\n,\n1,2\n", { emptyRows: "keep" })).toMatchObject({
      rows: [empty, full],
      warnings: [],
    });
    expect(await convertText("a,b\n,\n1,2\n", { emptyRows: "skip" })).toMatchObject({ rows: [full], warnings: [] });
  });

  test.each([
    ["d\n01.02.2024\n", { dateOrder: "mdy" }, [new Date("2024-01-02")]],
    ["price\n1,5\n2,25\n", { delimiter: "tab" }, [1.5, 2.25]],
    ["bo,\nal,x\n", { header: false }, ["bo", "al"]],
  ])("%j obeys %j", async (text, options, values) => {
    expect((await convertText(text, options)).rows.map((row) => Object.values(row)[0])).toEqual(values);
  });

  test("a bare exponent is a number if declared so", async () => {
    expect((await convertText("x\n12e4\n")).warnings.join()).toContain("x=float64");
    expect((await convertText("x\n12e4\n", { types: { x: "float64" } })).rows).toEqual([{ x: 120000 }]);
  });

  test.each([
    ["a,b\n1,2\na,b\n3,4\n", 3],
    ["a,b\nx,b\nx,y\n\ufeffa,b\n", 4],
  ])("the repeated header in %j is refused", async (text, line) => {
    await expect(convertText(text)).rejects.toThrow(`line ${line}: the row repeats the header`);
  });

  test("a header above only text is doubted if its cells recur", async () => {
    expect((await convertText("al,red\nbo,blue\ncy,red\n")).warnings.join()).toMatch(/"red" occurs again.*--no-header/);
    expect((await convertText("name,colour\nbo,blue\ncy,blue\n")).warnings).toEqual([]);
  });

  test("declared types and nulls", async () => {
    const types = { a: "int8", b: "decimal(5,2)", c: "string", d: "float32" };
    const { kinds, rows } = await convertText("a,b,c,d\n007,1.5,1,0.5\n?,?,2,?\n", { types, nulls: "?" });
    expect(kinds).toEqual({ a: "int8", b: "decimal", c: "string", d: "float32" });
    expect(rows).toEqual([
      { a: 7, b: 1.5, c: "1", d: 0.5 },
      { a: null, b: null, c: "2", d: null },
    ]);
  });

  test("a large id with a point is not rounded in a row that the sample missed", async () => {
    const text = `x,pad\n${lines(170_000, () => `0.5,${"x".repeat(100)}`)}9007199254740993.0,x\n`;
    await expect(convertText(gzipSync(text, { level: 1 }), {}, "late.csv.gz")).rejects.toThrow(
      /line 170002: "9007199254740993\.0" in column "x"/,
    );
  });

  test("a late row widens the type, or fails with its file and line", async () => {
    const head = `n,pad\n${lines(170_000, (at) => `${at},${"x".repeat(100)}`)}`;
    expect(kindsOf(await Dataset.open(writeFiles({ "a.csv": `${head}1.5,x\n` })("a.csv"))).n).toBe("float64");
    await expect(convertText(gzipSync(`${head}1.5,x\n`, { level: 1 }), {}, "late.csv.gz")).rejects.toThrow(
      /late\.csv\.gz, line 170002: "1\.5" in column "n" is not int64.*--type "n=float64"/,
    );
  });
});

describe("a message names the cause and the remedy", () => {
  test.each([
    ["d\n01/02/2024\n", {}, /line 2: "01\/02\/2024".*--date-order/],
    ['a,n\nx,"1,234"\n', {}, /line 2: "1,234".*--decimal/],
    ["a,b\n1,2\n3\n4,5\n", {}, /line 3: the row has 1 cell, but the table has 2/],
    ['a,b\n1,2\n3,"x\n4,5\n', {}, /line 3: a quote is never closed/],
    ["a;n\nx;1.234\ny;12.500\n", {}, /line 2: "1.234".*--decimal/],
    ["a\tn\nx\t1.234\n", { types: { n: "int64" } }, /"1.234" in column "n" is not int64/],
    ["price\n1,5\n2,25\n", {}, /"price", may be a title.*--delimiter tab/],
    ["a,a\n1,2\n", {}, /two columns named "a"/],
    ["1,2\n", { names: "a,b,c" }, /--names gives 3 names/],
    ["a\n300\n", { types: { a: "int8" } }, /line 2: "300" in column "a" is not int8/],
    ["age\n1\n", { types: { ag: "int8" } }, /Did you mean "age"/],
    [Buffer.from("a\n\xc3\xa9\n\xe9x\n", "latin1"), {}, /line 3: this is not UTF-8.*--encoding/],
    [gzipSync(CLEAN).subarray(0, 40), {}, /gzip data is damaged or cut short/],
    ["", {}, /is empty/],
    ["PK\x03\x04", {}, /zip archive/],
  ])("%#", async (contents, options, message) => {
    await expect(convertText(contents, options)).rejects.toThrow(message);
  });

  test("a damaged Parquet file is never read as text", async () => {
    await expect(convertText(CLEAN, {}, "a.parquet")).rejects.toThrow("does not end as Parquet does");
    await expect(convertText(CLEAN, { delimiter: ";" }, "a.parquet")).rejects.toThrow("--delimiter does not apply");
  });
});

describe("splitting among tasks", () => {
  test("gives the rows of csv-parse, whatever quoted cells hold", async () => {
    const piece = fc.constantFrom("a", "é", ",", '"', "\n", "\r\n", "\n1,x,y\n2,x,y\n3,x,y");
    const cell = fc
      .array(piece, { minLength: 1, maxLength: 12 })
      .map((parts) => `"${parts.join("").replaceAll('"', '""')}"`);
    const cells = fc.sample(fc.tuple(cell, cell), { numRuns: 120, seed: 2 });
    const trap = `0,"${lines(100, (at) => `${at},x,y`)}",z\n`;
    const text = `n,a,b\n${lines(cells.length, (at) => `${at},${cells[at].join()}`)}${trap}`;
    const expected = parse(text, { columns: true }).map((row) => ({ ...row, n: BigInt(row.n) }));
    for (const taskRows of [13, 60]) {
      tune({ taskRows });
      expect((await convertText(text)).rows).toEqual(expected);
    }
  });

  test("numbers the line of a fault from the start of the file", async () => {
    tune({ taskRows: 10 });
    const text = `n,s\r\n${lines(50, (at) => `${at},"a\r\nb"\r`)}x,c\r\n`;
    await expect(convertText(text, { types: { n: "int64" } })).rejects.toThrow("line 102:");
  });
});

describe("a fitted workflow", () => {
  const branches = [select("zip").pipe(categorify()), select("day", "n")];
  const fit = "zip;day;n\n007;17/02/2024;1.234,5\n12;01/02/2024;2\n";

  test("reads later text with the types and notation of its fit", async () => {
    const at = writeFiles({ "fit.csv": fit, "new.csv": "zip;day;n\n12;03/04/2024;1.234\n" });
    const fitted = workflowOf(branches);
    await fitted.fit(await Dataset.open(at("fit.csv")));
    await fitted.save(at("saved"));
    await (await Workflow.load(at("saved"), { threads: 1 }))
      .transform(await Dataset.open(at("new.csv")))
      .toParquet(at("out"));
    expect(await readRows(at("out"))).toEqual([{ zip: 4n, day: new Date("2024-04-03"), n: 1234 }]);
  });

  test("never rounds floats into the integers that it was fitted on", async () => {
    const at = writeFiles({ "fit.tsv": "a\tn\nx\t1\n", "new.tsv": "a\tn\nx\t1.234\n" });
    const workflow = workflowOf([select("n")]);
    await workflow.fit(await Dataset.open(at("fit.tsv")));
    await workflow.transform(await Dataset.open(at("new.tsv"))).toParquet(at("out"));
    expect(await readRows(at("out"))).toEqual([{ n: 1.234 }]);
  });

  test("refuses a column that cannot have its type, and does not parse its own data again", async () => {
    const at = writeFiles({ "fit.csv": fit, "bad.csv": "zip;day;n\n12;03/04/2024;oops\n" });
    const workflow = workflowOf(branches);
    const dataset = await Dataset.open(at("fit.csv"));
    await workflow.fit(dataset);
    await expect(workflow.transform(await Dataset.open(at("bad.csv"))).toParquet(at("out"))).rejects.toThrow(
      /"n" is string.*"oops" at .*bad\.csv, line 2/,
    );
    const stagesOf = async (input, name) => {
      const stages = new Set();
      await workflow.transform(input).toParquet(at(name), { onProgress: ({ stage }) => stages.add(stage) });
      return [...stages];
    };
    expect(await stagesOf(dataset, "same")).not.toContain("parse text");
    expect(await stagesOf(await Dataset.open(at("fit.csv")), "reopened")).toContain("parse text");
  });
});

test("init writes a spec that runs, and never replaces a file", async () => {
  const at = writeFiles({ "a.csv": 'label,user_id,"odd: [name]",x1,x2,x3\n1,7,a,1,2,3\n0,7,b,3,4,5\n' });
  const init = ["init", at("a.csv"), "--out", at("spec.yaml")];
  expect((await cli(init)).status).toBe(0);
  expect((await cli(init)).stderr).toContain("already exists");
  expect(
    (await cli(["run", at("a.csv"), "--workflow", at("spec.yaml"), "--out", at("out"), "--type", "label=int8"])).status,
  ).toBe(0);
  expect((await readRows(at("out")))[1]).toMatchObject({
    label: 0,
    user_id: 3n,
    "odd: [name]": 4n,
    x3: expect.closeTo(Math.SQRT1_2, 2),
  });
});

describe("numbers with a currency or unit", () => {
  const saved = (cells) => `id\tprice\n${cells.map((cell, row) => `${row}\t${cell}\n`).join("")}`;

  test.each([
    ["$", ["$7.25", "", "$1,200.00", "-$3"]],
    ["€", ["7,25 €", "NA", "1.200,00 €"]],
    ["%", ["7%", "12.5%", "0"]],
    ["kg", ["7 kg", "12.5 kg"]],
    ["USD", ["USD 7", "USD 12.5"]],
  ])("stay text, with a warning that names the %s", async (unit, cells) => {
    const { kinds, warnings } = await convertText(saved(cells));
    expect(kinds.price).toBe("string");
    expect(warnings).toEqual([
      expect.stringContaining(`line 2: the "${unit}" in "${cells[0]}" makes column "price" text`),
    ]);
    expect((await convertText(saved(cells), { types: { price: "string" } })).warnings).toEqual([]);
  });

  test.each([[["12 Main", "7 Elm", "9 Oak"]], [["12ab", "34ab", "5f"]]])("are not seen in %j", async (cells) => {
    expect((await convertText(saved(cells))).warnings).toEqual([]);
  });

  test("become numbers as the warning says", async () => {
    const dataset = await Dataset.open(writeFiles({ "a.tsv": saved(["$7.25", "-$3"]) })("a.tsv"));
    const { warnings } = await dataset.toParquet(workspace()("out"), { threads: 1 });
    const workflow = workflowOf(select("price").pipe(derive({ expr: /CAST.*DOUBLE\)/.exec(warnings[0])[0] })));
    await workflow.fit(dataset);
    expect(await workflow.transform(dataset).head()).toEqual([{ price: 7.25 }, { price: -3 }]);
  });
});

test.each(["(7.25)", "7.25-"])("a negative number such as %s gets a warning, whose remedy works", async (cell) => {
  const dataset = await Dataset.open(writeFiles({ "a.csv": `id,price\n1,3.5\n2,${cell}\n3,${cell}\n` })("a.csv"));
  const { warnings } = await dataset.toParquet(workspace()("out"), { threads: 1 });
  expect(warnings).toEqual([expect.stringContaining(`line 3: "${cell}" may be a negative number`)]);
  const workflow = workflowOf(select("price").pipe(derive({ expr: /CAST.*DOUBLE\)/.exec(warnings[0])[0] })));
  await workflow.fit(dataset);
  expect((await workflow.transform(dataset).head()).map(({ price }) => price)).toEqual([3.5, -7.25, -7.25]);
});

test("a last row of totals is kept, with a warning, unless other rows have its label", async () => {
  const { rows, warnings } = await convertText("user,price\nada,1\nbob,2\nGrand Total,3\n\n");
  expect([rows.length, warnings]).toEqual([
    3,
    [expect.stringContaining('line 4: the last row is marked "Grand Total"')],
  ]);
  expect((await convertText("kind,price\ntotal,1\npartial,2\ntotal,3\n")).warnings).toEqual([]);
  expect((await convertText("brand,price\nTotal,1\nShell,2\n")).warnings).toEqual([]);
});

test("what parsing finds is reported for a split, and for a fit on transformed rows", async () => {
  const dataset = await Dataset.open(writeFiles({ "a.csv": "a,b\n1,2\n,\n3,4\n" })("a.csv"));
  const { warnings } = await dataset.split({ all: 1 }).all.toParquet(workspace()("out"), { threads: 1 });
  expect(warnings).toEqual([expect.stringContaining("nothing but delimiters")]);
  const first = workflowOf(select("a"));
  await first.fit(Dataset.fromRows([{ a: 1 }]));
  const later = await Dataset.open(writeFiles({ "b.csv": "a,b\n1,2\n,\n" })("b.csv"));
  const report = await workflowOf(select("a").pipe(categorify())).fit(first.transform(later));
  expect(report.warnings).toEqual([expect.stringContaining("nothing but delimiters")]);
});

test("a misspelt option is refused even while it has no value", async () => {
  await expect(convertText("x\n1\n", { delimeter: undefined })).rejects.toThrow(/Did you mean "delimiter"/);
});
