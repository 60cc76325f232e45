import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { literal, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { checkOf, fitted, savedIn, uniform } from "./support.js";

const normalizing = (column, ...others) => ({
  branches: [{ columns: [column], ops: [{ op: "Normalize" }] }, { columns: others }],
});
const driftedIn = ({ stdout }) =>
  JSON.parse(stdout).checks.flatMap(({ column, measure, drifted }) => (drifted ? `${column} ${measure}` : []));

function fit(at, input, spec, ...flags) {
  writeFileSync(at("spec.json"), JSON.stringify(spec));
  return cli(["fit", input, "--workflow", at("spec.json"), "--save", at("saved"), "--memory", "256MiB", ...flags]);
}

test("rare values that the sample missed are not drift, and values beyond the fit's range are", async () => {
  const rows = (huge) => `SELECT (i = 777)::INTEGER AS rare, if(i = 3, 1e12, i % 10)::DOUBLE AS outlier,
    if(i = 5, 'inf'::DOUBLE, i % 10) AS endless, if(i % 100000 = 9, i, NULL) AS sparse, (i * i % 1009)::INTEGER AS plain,
    if(i = 3, ${huge}, i % 10)::DOUBLE AS calm FROM range(400000) t(i)`;
  const { at, report } = await fitted({ branches: [{ columns: ["*"] }] }, rows(3), { profile: "all-columns" });
  const own = await report(at("train.parquet"), "--json", "--max-mean-shift", "0");
  expect(checkOf(own, "rare", "meanShift")).toMatchObject({ expected: 0, found: 1 / 400_000 });
  expect(driftedIn(own)).toEqual([]);
  const broken = await report(await writeQuery(at("new.parquet"), rows("'inf'::DOUBLE")), "--json");
  expect(driftedIn(broken)).toEqual(["calm meanShift"]);
  expect(broken.stderr).toContain("calm: mean infinite, against 4.");
});

test("nor are those in rows that the fit never read", async () => {
  const rows = (label) =>
    `SELECT 1 AS x, (${label})::INTEGER AS label, if(i % 30000 < 9000, NULL, 1) AS gaps FROM range(5000000) t(i)`;
  const { at, report } = await fitted(normalizing("x", "label", "gaps"), rows("i = 7"));
  expect(savedIn(at("saved")).fit.profile.columns[1]).toMatchObject({ sample: { isAllRead: true }, range: { max: 0 } });
  const own = await report(at("train.parquet"), "--json", "--max-null-change", "0.0001", "--out", at("page.html"));
  expect(driftedIn(own)).toEqual([]);
  expect(readFileSync(at("page.html"), "utf8")).toContain('max</th><td class="in-baseline">≈0<');
  const risen = await report(await writeQuery(at("new.parquet"), rows("i % 50 = 0")), "--json");
  expect(driftedIn(risen)).toEqual(["label meanShift"]);
});

test("a figure that is not the data's own is marked, and the least of numbers can be drawn", async () => {
  const { at, report } = await fitted(
    { branches: [{ columns: ["*"] }] },
    `SELECT 9223372036854775807 - i % 3 AS id, 1234567.89::DOUBLE AS price, 1e15::DOUBLE + 3 AS long,
    12345678901234567890.123::DECIMAL(38, 3) AS wide, 1e-310 * ${uniform(1)} AS least FROM range(300) t(i)`,
  );
  expect(await report("--out", at("page.html"))).toMatchObject({ status: 0 });
  const page = readFileSync(at("page.html"), "utf8");
  const cells = (row) => [...page.matchAll(new RegExp(`${row}</th><td[^>]*>([^<]*)`, "g"))].map(([, text]) => text);
  expect(cells("median").slice(0, 3)).toEqual(["≈9.223E18", "1,234,567.89", "1,000,000,000,000,003"]);
  expect(cells("max").slice(0, 4)).toEqual([
    "9,223,372,036,854,775,807",
    "1,234,567.89",
    "1,000,000,000,000,003",
    expect.stringMatching(/^≈1\.23456789012345/),
  ]);
});

test("a column that only the profile reads cannot fail the fit, be it damaged or too large", async () => {
  const at = workspace();
  const input = await writeQuery(
    at("in.parquet"),
    "SELECT i, 'v' || i AS damaged, range(1000000) AS large, -i AS fine FROM range(20) t(i)",
  );
  const [{ start }] = await query(`SELECT data_page_offset::INTEGER AS start FROM parquet_metadata(${literal(input)})
    WHERE path_in_schema = 'damaged'`);
  writeFileSync(input, readFileSync(input).fill(255, start, start + 40));
  const { status, stderr } = await fit(at, input, normalizing("i", "damaged", "large", "fine"));
  expect(status).toBe(0);
  expect(stderr).toMatch(/"damaged" could not be read for the profile.*corrupt/);
  expect(stderr).toMatch(/"large" could not be read for the profile.*Out of memory/);
  const { columns } = savedIn(at("saved")).fit.profile;
  expect(columns.map(({ name, range }) => [name, Number(range.min)])).toEqual([
    ["i", 0],
    ["fine", -19],
  ]);
  const report = await cli(["report", input, "--workflow", at("saved"), "--json", "--memory", "256MiB"]);
  expect([report.status, report.stdout]).toEqual([1, ""]);
});

test("the limit that a fit needs without a profile is enough by default too", async () => {
  const at = workspace();
  const columns = Array.from({ length: 4200 }, (_, at) => `${at < 400 ? "'v' || i" : "i"} AS c${at}`);
  const input = await writeQuery(at("in.parquet"), `SELECT ${columns} FROM range(2) t(i)`);
  const spec = normalizing("c400..c4199", "c0..c399");
  const [, limit] = (await fit(at, input, spec, "--profile", "none")).stderr.match(/--memory (\w+)/);
  const { status, stderr } = await fit(at, input, spec, "--memory", limit);
  expect([status, savedIn(at("saved")).fit.profile]).toEqual([0, undefined]);
  expect(stderr).toContain("no room to profile");
});

test("a column of ids that falls to one value has drifted, and the page names the value", async () => {
  const rows = (id) => `SELECT ${id} AS id FROM range(20000) t(i)`;
  const { at, report } = await fitted({ branches: [{ columns: ["id"] }] }, rows("'user ' || i"));
  const fresh = await report(await writeQuery(at("fresh.parquet"), rows("'user ' || -i")), "--json");
  expect(driftedIn(fresh)).toEqual([]);
  const input = await writeQuery(at("new.parquet"), rows("if(i < 8000, 'undefined', 'user ' || -i)"));
  const distance = checkOf(await report(input, "--json", "--out", at("page.html")), "id", "distance");
  expect(distance).toMatchObject({ found: expect.closeTo(0.4, 2), drifted: true });
  expect(readFileSync(at("page.html"), "utf8")).toMatch(/>undefined<.*>rare<.*>≈40%</);
});
