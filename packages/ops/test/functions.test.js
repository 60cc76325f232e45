import { inspect } from "node:util";
import fc from "fast-check";
import { Dataset, Workflow } from "millrace";
import { beforeAll, expect, test } from "vitest";
import { literal, parquet, query, writeQuery } from "../../../test/support/duckdb.js";
import { hasPublicData, publicData, workspace } from "../../../test/support/files.js";
import { SPILL_EVERYTHING, tune } from "../../../test/support/jobs.js";
import { evaluateOver } from "./evaluate.js";

const ROWS = 300;
let seed = 0;
const drawn = (values) => fc.sample(fc.option(values, { freq: 12 }), { seed: ++seed, numRuns: ROWS, unbiased: true });
const whole = (min, max) => fc.integer({ min, max });
const pick = fc.constantFrom;
const text = (most) =>
  fc.string({ unit: pick("a", "b", "A", ",", ",", " ", "1", "é", "語", "😀", "\n"), maxLength: most, size: "max" });
const listOf = (element) => fc.array(fc.option(element), { maxLength: 4 });

/** Changes of daylight saving, a day that Samoa skipped, leap days, and the ends of years and weeks. */
const EDGES = ["2024-03-10T04", "2024-11-03T03", "2024-03-31T01", "2024-10-27T01", "2024-04-06T20", "2011-12-30T10"]
  .concat("1970-01-01T00", "2000-02-29T00", "1900-03-01T00", "2021-01-03T23", "1960-01-31T00")
  .map((hour) => BigInt(Date.parse(`${hour}:00Z`)) * 1000n);
const micros = fc.oneof(
  fc.bigInt({ min: -4n * 10n ** 15n, max: 4n * 10n ** 15n }),
  fc
    .tuple(pick(...EDGES), whole(-24, 24), pick(0n, 0n, -1n))
    .map(([edge, steps, nudge]) => edge + BigInt(steps) * 900_000_000n + nudge),
);
const time = (unit, utc = false) => ({ kind: "timestamp", unit, utc });
const list = (kind) => ({ kind: "list", element: { kind } });

const COLUMNS = {
  i: ["INTEGER", { kind: "int32" }, drawn(whole(-6, 9))],
  l: ["BIGINT", { kind: "int64" }, drawn(fc.bigInt({ min: -4n * 10n ** 9n, max: 4n * 10n ** 9n }))],
  u: ["UBIGINT", { kind: "uint64" }, drawn(fc.oneof(fc.bigInt({ min: 0n, max: 2n ** 64n - 1n }), pick(0n, 3n)))],
  d: [
    "DOUBLE",
    { kind: "float64" },
    drawn(
      fc.oneof(
        whole(-3000, 3000).map((n) => n / 1000),
        pick(0, 1, -1, 1e9 + 0.5),
      ),
    ),
  ],
  s: ["VARCHAR", { kind: "string" }, drawn(text(40))],
  p: ["VARCHAR", { kind: "string" }, drawn(text(2))],
  t: ["TIMESTAMP", time("us"), drawn(micros)],
  z: ["TIMESTAMPTZ", time("us", true), drawn(micros)],
  n: ["TIMESTAMP_NS", time("ns"), drawn(micros.map((value) => 1000n * value))],
  m: ["TIMESTAMP_MS", time("ms"), drawn(micros.map((value) => value / 1000n))],
  e: ["DATE", { kind: "date" }, drawn(micros.map((value) => Number(value / 86_400_000_000n)))],
  li: ["INTEGER[]", list("int32"), drawn(listOf(whole(-6, 9)))],
  ll: ["BIGINT[]", list("int64"), drawn(listOf(whole(0, 3).map((n) => 2n ** 60n + BigInt(n))))],
  ld: ["DOUBLE[]", list("float64"), drawn(listOf(whole(-99, 99).map((n) => n / 7)))],
  ls: ["VARCHAR[]", list("string"), drawn(listOf(text(2)))],
  o: [
    "STRUCT(age INTEGER)",
    { kind: "struct", fields: [{ name: "age", type: { kind: "int32" } }] },
    drawn(fc.record({ age: fc.option(whole(0, 9)) })),
  ],
};

function cell(sql, value) {
  if (value === null) return `NULL::${sql}`;
  if (Array.isArray(value)) return `[${value.map((element) => cell(sql.slice(0, -2), element))}]::${sql}`;
  if (typeof value === "object") return `{age: ${value.age}}::${sql}`;
  if (sql === "TIMESTAMP_NS") return `make_timestamp_ns(${value})`;
  if (sql.startsWith("TIMESTAMP")) return `make_timestamp(${sql === "TIMESTAMP_MS" ? 1000n * value : value})::${sql}`;
  return sql === "DATE" ? `DATE '1970-01-01' + ${value}` : `${literal(String(value))}::${sql}`;
}

beforeAll(async () => {
  const columns = Object.entries(COLUMNS).map(
    ([name, [sql, , values]]) => `unnest([${values.map((value) => cell(sql, value))}]) AS ${name}`,
  );
  await query(`SET TimeZone = 'UTC'; CREATE TABLE sample AS SELECT ${columns}`);
});

/** For each of DuckDB's types: ours, and how to get the value as we store it. */
const TYPES = {
  BOOLEAN: ["bool"],
  TINYINT: ["int8"],
  INTEGER: ["int32"],
  BIGINT: ["int64"],
  UBIGINT: ["uint64"],
  HUGEINT: ["int64"],
  DOUBLE: ["float64", "nullif(v, 'nan')"],
  VARCHAR: ["string"],
  "VARCHAR[]": ["list<string>"],
  DATE: ["date", "(v - DATE '1970-01-01')::INT"],
  TIMESTAMP: ["timestamp[us]", "epoch_us(v)"],
  TIMESTAMP_NS: ["timestamp[ns]", "epoch_ns(v)"],
  "TIMESTAMP WITH TIME ZONE": ["timestamp[us, UTC]", "epoch_us(v)"],
  INTERVAL: ["duration[us]", "epoch_us(v)"],
};

/** Each `{a|b}` stands for every one of its choices. */
function expand(pattern) {
  const [group, choices] = /\{(.*?)\}/.exec(pattern) ?? [];
  return group ? choices.split("|").flatMap((choice) => expand(pattern.replace(group, () => choice))) : [pattern];
}

const UNITS = "{year|quarter|month|week|day|hour|minute|second|millisecond|microsecond|decade|century}";
const ZONES = "{America/New_York|Europe/Berlin|Australia/Lord_Howe|Pacific/Apia|Asia/Kolkata|UTC}";
const FORMATS = "{%Y-%m-%d %H:%M:%S.%f|%a, %-d %b %y %I:%M %p|%A %B %d %Y|%Y%m%d|%Y %j %T.%g|%c %%}";
const PATTERNS = String.raw`
  {year|quarter|month|week|day|dayofweek|isodow|dayofyear|isoyear|hour|minute|second|millisecond|epoch|epoch_ms}({t|z|n|m|e})
  extract({year|dow|doy|hours|epoch|microsecond} FROM t) ; date_part('week', e) ; to_timestamp({l|d|i}) ; epoch_ms({l|i})
  date_trunc('${UNITS}', {t|e|n}) ; date_trunc('{year|quarter|month|week|day|hour|second}', z)
  date_diff('${UNITS}', t, {m|e}) ; date_diff('{year|quarter|month|day|hour|minute|second}', z, t) ; make_date(2000 + i, abs(i) + 1, 28)
  {t|e|n} {+|-} INTERVAL '1 year 2 days 03:04:05.5' ; {t|z|e|n} {+|-} INTERVAL {1 MONTH|'2 days 03:04:05.5'|(i) QUARTER|(d) SECOND|(i / 2) DAYS|'90' MINUTE|'1.5 months ago'}
  INTERVAL 1 DAY + t ; t + i * INTERVAL '1 mon 1h' ; t + -(INTERVAL 1 YEAR - INTERVAL 2 WEEK) ; t - {z|e|m} ; {epoch|epoch_ms}(t - m) ; t - m > INTERVAL 400 DAY
  {t|z} AT TIME ZONE '${ZONES}' ; hour(z AT TIME ZONE 'Europe/Berlin' + INTERVAL 1 HOUR) ; {t|z|n|m|e}::{DATE|TIMESTAMP|TIMESTAMP WITH TIME ZONE} ; {e|m|n} < t
  strftime({t|z|e}, '%w %u %U %W %V %G %-j %-m %-H %-I %-y %x %X %z %Z é') ; strftime(t, '${FORMATS}') ; strftime('%Y', e)
  strptime(strftime(t, '%c'), '%c') ; try_strptime(strftime(t, '${FORMATS}'), '${FORMATS}') ; try_strptime(strftime(t, '%c.%f') || '7', '%c.%n')
  try_strptime(strftime(t, '%c') || '{+01|-0130|+05:45| UTC| Europe/Berlin|+1}', '{%c%z|%c %Z}') ; try_strptime(concat(p, i, ' ', i * 4, p), '{%m %d|%H  %M|%y %j}')
  {sin|cos|tan|asin|acos|atan|radians|degrees|log10|log2|log|sign|isinf}({d|i}) ; atan2(d, i) ; pi() * d ; isinf(1 / d) ; nullif({i|d}, {1|i}) ; nullif(p, '') ; if(i > 0, l, i)
  i > 0 {AND|OR} {d < 0|NOT l > 0 OR s < p} ; u {<|=|>=} {i|l|3} ; {i|l} < u ; u {//|%} 7 ; {l|i} {+|-|*|//|%} 7 ; {-|abs}(l) ; i IN (${[...Array(20).keys()]}) ; {s|p} {=|<>|<} {p|'a'}
  split_part(s, {p|','|''}, {i|2|-1}) ; {contains|starts_with|ends_with}(s, {p|'a,'|s}) ; {left|right}({s|'aé語'}, {i|2}) ; {lpad|rpad}(p, {i|5}, {'0'|'é語x'}) ; lpad(p, 4, p || '-')
  chr({65 + i|2045 + i|65535 + i}) ; substring(s, {i|2}, {i|3}) ; {trim|ltrim|rtrim}(s{|, p}) ; replace(s, {p|'a'|',,'|'a,'|'😀'}, {p|''|'xyz'}) ; {upper|lower|length}(s) ; string_split(s, {p|','}) ; s[i]
  {regexp_matches|regexp_full_match}(p, '{^a|\pL.|(?i)a$|.*}'{|, 'i'|, 's'|, 'l'}) ; regexp_extract(s, '{(a+)(b)?|(\d)[^,]*}'{|, 1|, 2|, 1, 'i'}) ; regexp_replace(s, '{(a*)|(,.)|^(.)|(\b)1}', '{|<\1\\\0>}'{|, 'g'})
  {li|ls}[{1|-1|i|0}] ; string_split(s, ',')[2] ; list_contains(li, {i|3|2.0|NULL}) ; {contains|list_contains}(ls, {p|'a'}) ; {list_sum|list_avg|list_min|list_max}({li|ll|ld}) ; list_{min|max}(ls) ; o.{age|AGE} + 1 ; o['age']
  {l % 30|u|d|d::FLOAT|i / 2|i::TINYINT} IN (${[...Array(20).keys()]}, {-1|0.5|NULL|5000000000|18446744073709551615}) ; p IN (${[..."abA,1é語😀xyz0234567"].map(literal)}, {''|'a,'|NULL})
  {e|t::DATE|date_trunc('day', t)} IN (${Array.from({ length: 20 }, (_, day) => `DATE '2024-03-${10 + day}'`)}) ; s {LIKE|ILIKE|NOT LIKE} '{%a,%|A%|%é|%|%%|a|%a_%}' ; s LIKE '%,%' ESCAPE ','
  CASE WHEN i > 3 THEN {'high'|NULL|p} WHEN {d < 0|true|NULL} THEN {s|'é'} {ELSE 'other'|ELSE p|} END ; coalesce({i|NULL::INT|2}, {l|NULL::INT}, {7|i}) ; {least|greatest}(i, {l|3|NULL}, i * 2) ; round(d, {i|2}) ; (d * 500)::BIGINT
  TRY_CAST(p || '{0x68fd1e64|0xffffffff|-0x1|0b101|1_000|1.5}' AS {INT|BIGINT|DOUBLE})
  TRY_CAST('{2008-9-15|2008/09/15|2023-2-29|2024-01-05 09:18:26 UTC|2024-01-05T9:8:7.25Z|2024-01-05 09:18:26 Europe/Paris|1969-12-31 23:59:59.1234567|2024-01-05 25:00:00|20240105}' AS {TIMESTAMP|TIMESTAMPTZ})
  {i|l|u}::VARCHAR ; TRY_CAST({l|u|(d * d)|(i * 40)}::VARCHAR AS {TINYINT|INT|BIGINT|UBIGINT|DOUBLE}) ; {t|z|e}::VARCHAR::{DATE|TIMESTAMP|TIMESTAMPTZ}
  ('2008-9-' || abs(i) + 1)::DATE ; '2024-01-05 09:18:26+0230'::TIMESTAMPTZ`;

/** Floats may differ in their last bits, since each platform has its own mathematical functions. */
const isAlike = (a, b) =>
  inspect(a) === inspect(b) ||
  (typeof a === "number" && typeof b === "number" && Math.abs(a - b) <= 1e-15 * Math.abs(a));

const splitPatterns = (patterns) => patterns.trim().split(/ ; |\n */);
const ALL_PATTERNS = splitPatterns(PATTERNS);

/** Holds a job's output to DuckDB's, for expressions over a file whose rows are numbered by `place`. */
async function expectDerived(input, exprs) {
  const branches = exprs.map((expr, at) => ({ columns: ["place"], ops: [{ op: "Derive", name: `e${at}`, expr }] }));
  const spec = {
    before: [{ op: "Sort", by: "place", ascending: false }],
    branches: [{ columns: ["place"] }, ...branches],
  };
  const [workflow, dataset, out] = [new Workflow(spec), await Dataset.open(input), workspace()("out")];
  await workflow.fit(dataset);
  await workflow.transform(dataset).toParquet(out);
  const theirs = `(SELECT place, ${exprs.map((expr, at) => `${expr} AS e${at}`)} FROM ${parquet(input)})`;
  const types = await query(`DESCRIBE ${theirs}`);
  const differs = exprs.map((_, at) => {
    const [a, b, type] = [`a.e${at}`, `b.e${at}`, types[at + 1].column_type];
    if (type === "INTERVAL") return `${a} IS DISTINCT FROM epoch_us(${b})`;
    const isNear =
      type === "DOUBLE" ? `abs(${a} - ${b}) <= 1e-15 * abs(${a}) OR isnan(${b}) AND ${a} IS NULL` : "false";
    return `${a} IS DISTINCT FROM ${b} AND (${isNear}) IS NOT TRUE`;
  });
  const [{ wrong, unmatched }] = await query(
    `SELECT [${differs.map((condition) => `bool_or(${condition})`)}] AS wrong, bool_or(a.place + b.place IS NULL) AS unmatched
     FROM ${parquet(out)} a FULL JOIN ${theirs} b ON a.place = b.place`,
  );
  expect([unmatched, exprs.filter((_, at) => wrong[at])]).toEqual([false, []]);
}

test("a long IN list of text that is not well formed matches the same in a batch of any size", () => {
  const expr = `s IN (${Array(17).fill("'\ud800'")})`;
  const over = (rows) => evaluateOver({ s: ["", { kind: "string" }, Array(rows).fill("\ufffd")] }, expr).values[0];
  expect([over(1), over(100)]).toEqual([true, true]);
});

test.each(ALL_PATTERNS)("agrees with DuckDB on %s", async (pattern) => {
  for (const expr of expand(pattern)) {
    const [{ sql }] = await query(`SELECT typeof(${expr}) AS sql FROM sample LIMIT 1`);
    const [type, stored = "v"] = TYPES[sql];
    const rows = await query(`SELECT ${stored} AS v FROM (SELECT ${expr} AS v FROM sample)`);
    const result = evaluateOver(COLUMNS, expr);
    const inputs = Object.keys(COLUMNS).filter((name) => new RegExp(`\\b${name}\\b`).test(expr));
    const differences = result.values.flatMap((ours, row) =>
      isAlike(ours, rows[row].v)
        ? []
        : { ours, theirs: rows[row].v, inputs: inputs.map((name) => COLUMNS[name][2][row]) },
    );
    expect
      .soft([result.type, differences[0]], `${expr} ${inspect(differences[0], { breakLength: 999 })}`)
      .toEqual([type, undefined]);
  }
});

/** Through files, in tasks of a few rows, and through a sort that spills. */
test("every function gives DuckDB's values however the rows are split", async () => {
  tune({ ...SPILL_EVERYTHING, tableBytes: 65536, taskRows: 41 });
  const exprs = ALL_PATTERNS.flatMap((pattern) => [expand(pattern)[0], expand(pattern).at(-1)]);
  const input = await writeQuery(workspace()("in.parquet"), "SELECT rowid AS place, * FROM sample");
  await expectDerived(input, exprs);
});

test.skipIf(!hasPublicData)("functions of MovieLens's times and titles give DuckDB's values", async () => {
  tune({ taskRows: 20_011 });
  const [ratings, movies] = ["ratings", "movies"].map(
    (name) => `read_csv(${literal(publicData(`movielens/${name}.csv`))})`,
  );
  const input = await writeQuery(
    workspace()("in.parquet"),
    `SELECT row_number() OVER () AS place, timestamp AS l, rating AS d, to_timestamp(timestamp) AS z, title AS s, genres AS p
     FROM ${ratings} JOIN ${movies} USING (movieId)`,
  );
  const patterns = String.raw`{year|week|isodow|hour|second}(z AT TIME ZONE '{America/New_York|Australia/Lord_Howe}')
    date_trunc('{month|week|day}', z) ; date_diff('day', z, to_timestamp(1.6e9)) ; z - INTERVAL '1 month' ; strftime(z, '%G-%V %a')
    {upper|length|trim}(s) ; regexp_extract(s, '\((\d+)\)$', 1) ; regexp_replace(s, '\pL+', '<\0>', 'g') ; {left|right}(s, 7)
    string_split(p, '|') ; split_part(p, '|', 2) ; list_contains(string_split(p, '|'), 'Drama') ; sign(d - 3) ; l // 86400`;
  await expectDerived(input, splitPatterns(patterns).flatMap(expand));
});

test("a pattern that makes other engines backtrack takes no longer than its text", () => {
  const columns = { s: ["", { kind: "string" }, [`${"a".repeat(10_000)}!`]] };
  expect(evaluateOver(columns, "regexp_matches(s, '^(a+)+$')").values).toEqual([false]);
});

test("durations of different units compare by their length, and move times", () => {
  const duration = (unit, value) => ["", { kind: "int64", duration: unit }, [value]];
  const columns = { a: duration("s", 2n), b: duration("ms", 1500n), t: ["", time("us"), [0n]] };
  expect(["a > b", "t + b"].map((expr) => evaluateOver(columns, expr).values[0])).toEqual([true, 1_500_000n]);
});

test("a time of day has the parts of a clock, and not those of a calendar", () => {
  const columns = { c: ["", { kind: "time", unit: "us" }, [36_672_500_000n]] };
  const parts = ["hour(c)", "minute(c)", "second(c)", "extract(millisecond FROM c)"];
  expect(parts.map((expr) => evaluateOver(columns, expr).values[0])).toEqual([10n, 11n, 12n, 12_500n]);
  expect(() => evaluateOver(columns, "year(c)")).toThrow(/needs a date or a timestamp/);
});

test("a column may be named as a field or a keyword is", () => {
  const columns = { ...COLUMNS, "o.age": COLUMNS.i, interval: COLUMNS.i, at: COLUMNS.i };
  expect(new Set(evaluateOver(columns, "o.age + interval - 2 * at").values)).toEqual(new Set([0, null]));
});

test("a constant's error is guarded like any other", () => {
  expect(new Set(evaluateOver(COLUMNS, "CASE WHEN i > 99 THEN d + ln(0) END").values)).toEqual(new Set([null]));
});

test.each([
  ["usage", "date_trunk('day', t)", /Did you mean "date_trunc"/],
  ["usage", "timezone('UTC', z)", /no function "timezone"\. Did you mean "\w+"\?/],
  ["usage", "date_trunc('dya', t)", /"dya" is not a unit of time/],
  ["usage", "z AT TIME ZONE 'Europe/Berln'", /not a time zone\. Did you mean "Europe\/Berlin"/],
  ["usage", "regexp_matches(s, '(?=a)')", /pattern "\(\?=a\)" of regexp_matches is not valid/],
  ["usage", "regexp_matches(s, p)", /needs a pattern as text/],
  ["usage", String.raw`regexp_replace(s, 'a', '\1')`, /replacement cannot have \\1/],
  ["usage", "strftime(t, '%Q')", /cannot have "%Q"/],
  ["usage", "t + INTERVAL 'soon'", /"soon" is not an interval/],
  ["usage", "t - m > INTERVAL 1 MONTH", /Write it in days/],
  ["usage", "o.aeg", /no field "aeg"/],
  ["usage", "list_sum(ls)", /list_sum needs numbers/],
  ["data", "strptime('2023-02-29', '%Y-%m-%d')", /"2023-02-29" is not a time of the format.*try_strptime/],
  ["data", "make_date(2023, 2, 29)", /no date 2023-2-29/],
  ["data", "lpad(p, 9, '')", /no characters to pad with/],
  ["data", "chr(55296)", /No Unicode character/],
  ["data", "t + INTERVAL 300000 YEAR", /Overflow/],
  ["data", "u + u", /Overflow/],
])("gives a %s error for %s", (code, expr, message) => {
  expect(() => evaluateOver(COLUMNS, expr)).toThrow(
    expect.objectContaining({ code, message: expect.stringMatching(message) }),
  );
});
