// Folders and files as other tools leave them.
import { writeFileSync } from "node:fs";
import { tableFromArrays, tableToIPC } from "apache-arrow";
import { categorify, Dataset, normalize, select } from "millrace";
import { expect, test } from "vitest";
import { plain } from "../serving/helpers.js";
import { cli } from "../support/cli.js";
import { readRows } from "../support/duckdb.js";
import { hasPublicData, publicData, workspace } from "../support/files.js";
import { pyarrow } from "../support/python.js";
import { convert, convertText, workflowOf, writeFiles } from "./support.js";

async function written(code, files = {}) {
  const at = writeFiles(files);
  await pyarrow(at(), code);
  return at;
}

const columnOf = (rows, name) => plain(rows.map((row) => row[name]));

async function transformed(branch, fit, later = fit) {
  const [workflow, out] = [workflowOf([branch]), workspace()("out")];
  await workflow.fit(await Dataset.open(fit));
  await workflow.transform(await Dataset.open(later)).toParquet(out);
  return readRows(out);
}

test("one partition's folder gives its column to a workflow that needs it", async () => {
  const at = writeFiles({ "data/country=fr/a.csv": "x\n1\n2\n3\n", "data/country=jp/a.csv": "x\n4\n5\n" });
  const rows = await transformed(select("country").pipe(categorify()), at("data"), at("data/country=jp"));
  expect(columnOf(rows, "country")).toEqual([4, 4]);
  expect((await convert(at("data/country=jp"))).kinds).toEqual({ x: "int64" });
});

test("--type gives one partition's folder its column, unless the files have it", async () => {
  const at = await written(`write("b/zip=007/a.parquet", {"x": [4]})`, {
    "a/zip=007/a.csv": "x,y\n4,5\n",
    "c/zip=007/a.csv": "x,zip\n4,8\n",
  });
  const zipsOf = async (table) =>
    columnOf((await convert(at(table, "zip=007"), { types: { zip: "string" } })).rows, "zip");
  expect([await zipsOf("a"), await zipsOf("b"), await zipsOf("c")]).toEqual([["007"], ["007"], ["8"]]);
});

test("other tools' side files are skipped", async () => {
  const at = await written(`write("data/day=1/part_0.parquet", {"genre": ["a", "b"]})`, {
    "data/schema.pbtxt": 'feature {\n  name: "genre"\n}\n',
    "data/day=1_$folder$": "",
    "data/README.md": "# Genres\n",
    "data/notes.txt": "Exported on Monday\n",
  });
  const { rows, warnings } = await convert(at("data"));
  expect(columnOf(rows, "genre")).toEqual(["a", "b"]);
  expect(warnings).toEqual([expect.stringMatching(/notes\.txt": skipped/)]);
});

test.each([
  ["city.json", "state.json", '{"x":1}\n'],
  ["ports.csv", "ship-manifest.csv", "x,y\n1,2\n"],
  ["sales.de", "sales.md", "x,y\n1,2\n"],
])("beside %s, %s may hold rows, and is not skipped in silence", async (data, side, text) => {
  const at = writeFiles({
    [`d/${data}`]: text,
    [`d/${side}`]: text,
    "d/README.md": "# Sales\n",
    [`d/${data}.crc`]: "1",
  });
  expect((await convert(at("d"))).warnings).toEqual([
    `"${at("d", side)}": skipped as a side file. To read one, name it outright.`,
  ]);
  expect((await convert([at("d", data), at("d", side)])).rows).toHaveLength(2);
});

test("a blank column agrees with any type", async () => {
  const at = await written(`
    write("data/1.parquet", {"coupon": ["a", "b"]})
    write("data/2.parquet", {"coupon": pa.array([None, None], pa.float64())})`);
  expect(columnOf(await transformed(select("coupon").pipe(categorify()), at("data")), "coupon")).toEqual([3, 4, 1, 1]);
});

test("a conflict stops only a job that reads the column, and --type settles it", async () => {
  const at = await written(`
    write("data/a.parquet", {"x": [1.0, 2.0], "note": ["a", "b"]})
    write("data/b.parquet", {"x": [3.0], "note": [5]})`);
  expect(columnOf(await transformed(select("x").pipe(normalize()), at("data")), "x")).toEqual([-1, 0, 1]);
  const conflict = /"note" is string in .*a\.parquet, but int64 in .*b\.parquet.*--type/;
  await expect(convert(at("data"))).rejects.toThrow(conflict);
  expect((await cli(["inspect", at("data")])).stderr).toMatch(conflict);
  expect(columnOf((await convert(at("data"), { types: { note: "string" } })).rows, "note")).toEqual(["a", "b", "5"]);
});

const arrow = (columns) => tableToIPC(tableFromArrays(columns), "file");
const SPELT_TWICE = {
  Parquet: () => written(`write("data/1.parquet", {"fee": [1]}); write("data/2.parquet", {"Fee": [2]})`),
  CSV: () => writeFiles({ "data/1.csv": "fee\n1\n", "data/2.csv": "Fee\n2\n" }),
  "JSON Lines": () => writeFiles({ "data/1.jsonl": '{"fee":1}\n', "data/2.jsonl": '{"Fee":2}\n' }),
  Arrow: () => writeFiles({ "data/1.arrow": arrow({ fee: [1] }), "data/2.arrow": arrow({ Fee: [2] }) }),
  partition: () => writeFiles({ "data/a/fee=1/a.csv": "x\n1\n", "data/b/Fee=2/a.csv": "x\n2\n" }),
};

test.each(Object.keys(SPELT_TWICE))(
  "%s names that differ only in case between files are one column",
  async (format) => {
    const { rows, warnings } = await convert((await SPELT_TWICE[format]())("data"));
    expect(columnOf(rows, "fee")).toEqual([1, 2]);
    expect(warnings).toEqual([expect.stringMatching(/"fee" is spelt "Fee"/)]);
  },
);

test("so are the fields of structs", async () => {
  const at = await written(
    `write("data/1.parquet", {"s": [{"age": 1}]}); write("data/2.parquet", {"s": [{"Age": 2}]})`,
  );
  expect(await (await Dataset.open(at("data"))).head(2)).toEqual([{ s: { age: 1 } }, { s: { age: 2 } }]);
});

test("they are two columns if one file has both", async () => {
  const at = await written(`write("data/1.parquet", {"fee": [1], "Fee": [2]}); write("data/2.parquet", {"Fee": [3]})`);
  expect(await (await Dataset.open(at("data"))).head(2)).toEqual([
    { fee: 1, Fee: 2 },
    { fee: null, Fee: 3 },
  ]);
});

test("--type reads unmarked strings, and INT96 times of any year", async () => {
  const at = await written(`
    columns = {"c": [b"FR"], "bad": [b"\\xff"], "until": pa.array([dt.datetime(9999, 12, 31)], pa.timestamp("us"))}
    write("a.parquet", columns, use_deprecated_int96_timestamps=True, store_schema=False)`);
  const types = { c: "string", until: "timestamp[us]" };
  expect((await convert(at("a.parquet"), { types })).rows).toMatchObject([{ c: "FR", until: new Date("9999-12-31") }]);
  await expect(convert(at("a.parquet"), { types: { ...types, bad: "string" } })).rejects.toThrow(/"bad".*not UTF-8/s);
  await expect(convert(at("a.parquet"), { types: { until: "bool" } })).rejects.toThrow(/cannot make "until" bool/);
});

test.each([
  ["string", "7.0"],
  ["int64", 7],
  ["decimal(9,2)", "7.00"],
])("--type %s takes a float's NaN as missing", async (type, seven) => {
  const at = await written(`
    x = [7.0, float("nan"), None]
    write("a.parquet", {"x": x, "single": pa.array(x, pa.float32()), "list": [x, [], None]})`);
  const dataset = await Dataset.open(at("a.parquet"), { types: { x: type, single: type, list: type } });
  expect(await dataset.head(2)).toEqual([
    { x: seven, single: seven, list: [seven, null, null] },
    { x: null, single: null, list: [] },
  ]);
});

test("--type turns text into numbers however they are spelt, and numbers and times into text", async () => {
  const at = await written(`
    when = pa.array([dt.datetime(2024, 2, 29, 1, 2, 3, 400000), None, None, dt.datetime(1969, 1, 1), None])
    texts = ["-7", " 1200 ", "NA", None, "003.0"]
    write("a.parquet", {"whole": texts, "real": texts, "id": [2**63 - 1, None, 0, -5, 1], "when": when, "big": ["300"] * 5})`);
  const types = { whole: "int16", real: "float64", id: "string", when: "string" };
  const { rows } = await convert(at("a.parquet"), { types });
  for (const name of ["whole", "real"]) expect(columnOf(rows, name)).toEqual([-7, 1200, null, null, 3]);
  expect(columnOf(rows, "id")).toEqual(["9223372036854775807", null, "0", "-5", "1"]);
  expect(columnOf(rows, "when")).toEqual(["2024-02-29 01:02:03.4", null, null, "1969-01-01 00:00:00", null]);
  await expect(convert(at("a.parquet"), { types: { big: "int8" } })).rejects.toThrow(/"300" is not int8/);
});

test.each([-2, 7])("an Arrow decimal of 5 digits with a scale of %i is refused by name", async (scale) => {
  const at = await written(`
    table = pa.table({"fee": pa.array([None], pa.decimal128(5, ${scale}))})
    with pa.ipc.new_file("a.arrow", table.schema) as file: file.write(table)`);
  await expect(convert(at("a.arrow"))).rejects.toThrow(/"fee".*decimal\(5, -?\d\).*scale from 0/s);
});

test("zones and durations pass through with their types", async () => {
  const at = await written(`
    write("a.parquet", {"at": pa.array([0], pa.timestamp("us", "America/New_York")), "for": pa.array([5], pa.duration("ms"))})`);
  const { out } = await convert(at("a.parquet"));
  expect(await pyarrow(at(), `print(pq.read_table("${out}").equals(pq.read_table("a.parquet")))`)).toBe("True\n");
});

test.skipIf(!hasPublicData)("an old parquet-mr file, whose chunks are longer than their footer says", async () => {
  const path = publicData("parquet/fastparquet/nation.dict.parquet");
  const { out } = await convert(path);
  const code = `print(pq.read_table("${out}").to_pydict() == pq.read_table("${path}").to_pydict())`;
  expect(await pyarrow(out, code)).toBe("True\n");
});

test("init leaves out pandas' row numbers", async () => {
  const at = await written(`write("a.parquet", {"x": [1.5, 2.5, 3.5], "__index_level_0__": [0, 2, 5]})`);
  await cli(["init", "a.parquet", "--out", "spec.yaml"], { cwd: at() });
  await cli(["run", "a.parquet", "--workflow", "spec.yaml", "--out", "out"], { cwd: at() });
  expect(Object.keys((await readRows(at("out")))[0])).toEqual(["x"]);
});

test("init leaves out the unnamed index of pandas' CSV, but no column of a file without a header", async () => {
  const at = writeFiles({ "a.csv": ",x\n0,1.5\n2,2.5\n", "b.csv": "0,1.5\n2,2.5\n" });
  expect((await cli(["init", at("a.csv")])).stdout).toContain("columns: [x]");
  expect((await cli(["init", at("b.csv")])).stdout).toContain("columns: [column1, column2]");
});

test.each([
  ["Hudi", ".hoodie/hoodie.properties"],
  ["Delta Lake", "_delta_log/00000000000000000000.json"],
  ["Iceberg", "metadata/v1.metadata.json"],
])("a %s table is never read as plain files, from above, within and by glob", async (name, marker) => {
  const at = await written(`write("lake/t/day=1/a.parquet", {"x": [1]})`, { [`lake/t/${marker}`]: "{}" });
  for (const location of ["lake", "lake/t/day=1", "lake/t/*/*.parquet"])
    await expect(Dataset.open(at(location))).rejects.toThrow(`${name} table`);
  await expect(Dataset.open(at("lake/t"), { format: "parquet" })).rejects.toThrow(`${name} table`);
  expect((await convert(at("lake/t/day=1/a.parquet"))).warnings.join()).toContain(name);
});

test("so is a folder deep within an Iceberg table", async () => {
  const at = await written(`write("t/data/0101/0110/a.parquet", {"x": [1]})`, { "t/metadata/v1.metadata.json": "{}" });
  await expect(Dataset.open(at("t/data/0101/0110"))).rejects.toThrow("Iceberg table");
});

test("a PLINK fileset must have the fitted variants and alleles", async () => {
  const at = workspace();
  const fileset = (name, id, alleles) => {
    writeFileSync(at(`${name}.fam`), "F P1 0 0 0 -9\nF P2 0 0 0 -9\n");
    writeFileSync(at(`${name}.bim`), `1\t${id}\t0\t100\t${alleles[0]}\t${alleles[1]}\n`);
    writeFileSync(at(`${name}.bed`), Uint8Array.of(0x6c, 0x1b, 1, 0b1100));
    return at(`${name}.bed`);
  };
  const fit = fileset("fit", "snp1", "AG");
  const later = (bed) => transformed(select("genotypes").pipe(normalize({ perPosition: true })), fit, bed);
  expect(await later(fileset("same", "snp1", "AG"))).toEqual(await later(fit));
  await expect(later(fileset("swapped", "snp1", "GA"))).rejects.toThrow(/\.bim gives some variants other alleles/);
  await expect(later(fileset("other", "snp2", "AG"))).rejects.toThrow(/\.bim lists other variants/);
});

test("a decimal comma is not guessed where it would make two cells equal", async () => {
  const text = "user\ttags\n1\t23\n2\t2,3\n3\t1,10\n4\t1,1\n";
  await expect(convertText(text)).rejects.toThrow(/data\.csv.*"tags".*--decimal.*--type/);
  expect(columnOf((await convertText(text, { decimal: "," })).rows, "tags")).toEqual([23, 2.3, 1.1, 1.1]);
  expect((await convertText(text, { types: { tags: "string" } })).rows[2].tags).toBe("1,10");
});

test.each(["::", "|~|", " | ", "\t\t", "§"])("the delimiter %j", async (delimiter) => {
  const lines = [
    ["1", "a:b|c", "5"],
    ["2", `"x${delimiter}y"`, ""],
    ["3", "", "7"],
  ];
  const text = lines.map((cells) => `${cells.join(delimiter)}\n`).join("");
  expect(plain((await convertText(text, { delimiter, names: ["u", "t", "r"] })).rows)).toEqual([
    { u: 1, t: "a:b|c", r: 5 },
    { u: 2, t: `x${delimiter}y`, r: null },
    { u: 3, t: null, r: 7 },
  ]);
});

test("CSV as Spark writes it", async () => {
  const text = 'id,title\n1,"12\\" pizza"\n2,"say \\"hi\\", ok"\n3,"a\\\\"\n4,c:\\dir\n';
  const { rows } = await convertText(text, { escape: "\\" });
  expect(columnOf(rows, "title")).toEqual(['12" pizza', 'say "hi", ok', "a\\", "c:\\dir"]);
});

test.each([0, 40_000])("a stray byte %i rows before UTF-8 text is an error that names --encoding", async (gap) => {
  const parts = [Buffer.from("city,n\nCaf\xe9,1\n", "latin1"), Buffer.from(`${"Paris,1\n".repeat(gap)}Zürich,1\n`)];
  await expect(convertText(Buffer.concat(parts))).rejects.toThrow(/--encoding/);
});

test("a file has not drifted from itself", async () => {
  const at = writeFiles({
    "a.csv": `job,n\n${"cook,1\n?,2\nsmith,3\n".repeat(400)}`,
    "spec.yaml": "branches: [{ columns: [job], ops: [{ op: Categorify }] }]",
  });
  const run = (command) => cli(command.split(" "), { cwd: at() });
  await run("fit a.csv --null ? --workflow spec.yaml --save saved");
  expect((await run("report a.csv --null ? --workflow saved --out report.html --fail-on-drift")).status).toBe(0);
});

test("init leaves out row numbers that pandas has saved several times, or merged", async () => {
  const header = "Unnamed: 0.2,Unnamed: 0.1.1,Unnamed: 0.1,Unnamed: 0,Unnamed: 0_x,x";
  const at = writeFiles({ "a.csv": `${header}\n0,0,0,0,0,1.5\n1,2,2,3,4,2.5\n` });
  expect((await cli(["init", at("a.csv")])).stdout).toContain("columns: [x]");
});
