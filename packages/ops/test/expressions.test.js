import fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { literal, query } from "../../../test/support/duckdb.js";
import { evaluateOver } from "./evaluate.js";

const BIG = 2n ** 53n;
const COLUMNS = {
  b: ["TINYINT", { kind: "int8" }, [1, -3, null, 0, 11, 7, -9, 2]],
  i: ["INTEGER", { kind: "int32" }, [7, -7, 0, null, 40000, 1, -1, 25]],
  l: ["BIGINT", { kind: "int64" }, [BIG + 1n, -BIG - 3n, 5n, 0n, null, BIG, -15n, 2n]],
  f: ["FLOAT", { kind: "float32" }, [0.1, -2.5, 0, 3.5, 1e6, null, 0.7, 2]],
  d: ["DOUBLE", { kind: "float64" }, [2.5, -0.125, 1e-7, 1e17, -1.5, 3, null, 0]],
  s: ["VARCHAR", { kind: "string" }, ["a,b", "", " Éß x ", "12", "a%b", "日本,語,", "b", null]],
  p: ["BOOLEAN", { kind: "bool" }, [true, false, null, true, false, true, null, false]],
  t: [
    "TIMESTAMP",
    { kind: "timestamp", unit: "us", utc: false },
    [0n, -1n, 1709251199999999n, null, -86400000000n, 951782400500000n, 5n, 1700000000000000n],
  ],
  e: ["DATE", { kind: "date" }, [0, -1, 19782, 11016, null, -25567, 1, 47000]],
};
const SQL_TYPES = { int16: "SMALLINT", "timestamp[us]": "TIMESTAMP", "list<string>": "VARCHAR[]" };
for (const [sql, { kind }] of Object.values(COLUMNS)) SQL_TYPES[kind] = sql;

const evaluate = (expr, columns = COLUMNS, options = undefined) => evaluateOver(columns, expr, options);

beforeAll(async () => {
  const cell = (sql, value) => {
    if (value === null) return `NULL::${sql}`;
    if (sql === "TIMESTAMP") return `make_timestamp(${value})`;
    return sql === "DATE" ? `DATE '1970-01-01' + ${value}` : `${literal(String(value))}::${sql}`;
  };
  const lists = Object.entries(COLUMNS).map(
    ([name, [sql, , values]]) => `unnest([${values.map((value) => cell(sql, value))}]) AS ${name}`,
  );
  await query(`CREATE TABLE sample AS SELECT ${lists}`);
});

async function expectAsDuckDB(expr, { mayFail = false } = {}) {
  const rows = await query(`SELECT (${expr}) AS value, typeof(${expr}) AS type FROM sample`).catch((error) => {
    if (!mayFail) throw error;
  });
  if (!rows) return;
  const { type, values } = evaluate(expr);
  expect(SQL_TYPES[type], expr).toBe(rows[0].type);
  const rounded = (value) =>
    typeof value === "number" && type === "float64" ? Number(value.toPrecision(13)) + 0 : value === 0 ? 0 : value;
  expect(values.map(rounded), expr).toEqual(rows.map(({ value }) => (Number.isNaN(value) ? null : rounded(value))));
}

describe("agrees with DuckDB", () => {
  const EXAMPLES = `
    l + 1 ; l * 2 - l ; l // 7 ; l % 10 ; -l ; abs(l) ; round(l, -1) ; l = 9007199254740993 ; l > 9007199254740992
    i / 2 ; i / 0 ; d // 2 ; d % 2 ; f * 1.5 ; f / i ; f > 0.1 ; f = 0.7 ; b + 1 ; b + 1000 ; -2 ^ 2 ; 2 ** i
    1 + 2 * 3 - i ; NOT p = false ; NOT i > 0 AND p OR i IS NULL ; p IS NOT TRUE ; p = 1 ; I + 1 ; "i" + 1
    round(d) ; round(d, 2) ; round(f, 1) ; round(d, -1) ; floor(d) ; ceil(f) ; exp(b) ; pow(b, 2) ; sqrt(abs(i))
    CASE WHEN i > 0 THEN ln(i) END ; CASE s WHEN 'b' THEN 1 WHEN '12' THEN l ELSE i END ; least(i, l, 3) ; greatest(s, 'b')
    coalesce(i, b, 0) ; coalesce(s, 'none') ; i IN (7, 0) ; i NOT IN (7, NULL) ; l IN (9007199254740993, 5) ; i IN (b, l)
    f IN (0.1, 2) ; s IN ('', '12') ; i BETWEEN -1 AND 7 ; s NOT BETWEEN 'a' AND 'b' ; i = '7' ; s < 'É'
    s LIKE '%,_' ; s LIKE '__,%' ; s NOT LIKE '' ; s LIKE 'a!%%' ESCAPE '!' ; s ILIKE '%é%' ; s || i ; concat(s, '-', d, p, NULL)
    upper(s) ; lower(s) ; trim(s) ; trim(s, 'a語,') ; length(s) ; string_split(s, ',') ; string_split(s, '') ; length(string_split(s, ','))
    replace(s, ',', '') ; replace(s, 'a', '語語') ; replace(s, '', 'x') ; replace(s, s, NULL) ; replace('aaa', 'aa', s)
    substring(s, 2) ; substring(s, 0, 2) ; substring(s, -2, 1) ; substring(s, 3, -2) ; substring(s FROM 2 FOR 2) ; substring(s, b, 3)
    CAST(d AS BIGINT) ; CAST(f AS INTEGER) ; d::VARCHAR ; f::VARCHAR ; l::DOUBLE ; p::INT ; i::BOOLEAN ; TRY_CAST(s AS INT) ; TRY_CAST(l AS SMALLINT)
    t::VARCHAR ; e::VARCHAR ; t::DATE::VARCHAR ; year(t) ; month(t) ; day(t) ; hour(t) ; dayofweek(t) ; epoch(t) ; dayofweek(e) ; epoch(e)
    t >= '2000-02-29 00:00:00.5' ; e < DATE '1970-01-02' ; t < e ; e - DATE '2000-01-01' ; (e + 30)::VARCHAR ; year(CAST('2024-02-29' AS DATE) + i)`;
  test.each(EXAMPLES.trim().split(/\s*[;\n]\s*/))("%s", (expr) => expectAsDuckDB(expr));

  test("on random expressions", async () => {
    const pick = fc.constantFrom;
    const form = (shapes, ...parts) =>
      fc
        .tuple(pick(...shapes.split(" ; ")), ...parts)
        .map(([shape, ...texts]) => shape.replace(/\$(\d)/g, (_, at) => texts[at - 1]));
    const nested = (...options) => fc.oneof({ maxDepth: 3, depthIdentifier: "expression" }, ...options);
    const { whole, real, text, truth } = fc.letrec((tie) => ({
      whole: nested(
        pick("b", "i", "l", "i", "3", "-2", "year(t)"),
        form(
          "($1 + $2) ; ($1 - $2) ; ($1 * $2) ; ($1 // $2) ; ($1 % $2) ; least($1, $2) ; coalesce($1, $2) ; abs($1)",
          tie("whole"),
          pick("b", "i", "l"),
        ),
        form("length($1)", tie("text")),
        form("CASE WHEN $1 THEN $2 ELSE l END ; CAST($1 AS INTEGER)", tie("truth"), tie("whole")),
      ),
      real: nested(
        pick("d", "f::DOUBLE"),
        form(
          "($1 + $2) ; ($2 - $1) ; ($1 * $2) ; greatest($1, $2) ; floor($1) ; round($1) ; ($1 / 4)",
          tie("real"),
          tie("whole"),
        ),
      ),
      text: nested(
        pick("s", "'a'", "'%'"),
        form(
          "($1 || $2) ; concat($1, $2) ; upper($1) ; trim($1, $2) ; replace($1, $2, 'é') ; coalesce($1, $2) ; substring($1, 2, 3)",
          tie("text"),
          tie("text"),
        ),
        form("CAST($1 AS VARCHAR)", tie("whole")),
      ),
      truth: nested(
        pick("p"),
        form("($1 AND $2) ; ($1 OR $2) ; (NOT $1) ; ($1 IS NULL)", tie("truth"), tie("truth")),
        form("($1 < $2) ; ($1 = $2) ; ($1 IN (0, $2)) ; ($1 BETWEEN $2 AND 7)", tie("whole"), tie("whole")),
        form("($1 >= $2)", tie("real"), tie("whole")),
        form("($1 LIKE $2) ; ($1 > $2)", tie("text"), tie("text")),
      ),
    }));
    // Where DuckDB overflows there is nothing to compare with.
    await fc.assert(
      fc.asyncProperty(fc.oneof(whole, real, text, truth), (expr) => expectAsDuckDB(expr, { mayFail: true })),
      { seed: 6, numRuns: 400 },
    );
  });
});

test("unsigned and signed 64-bit integers meet without rounding", () => {
  const columns = {
    u: ["", { kind: "uint64" }, [2n ** 64n - 1n, 2n ** 63n]],
    l: ["", { kind: "int64" }, [-1n, 2n ** 63n - 1n]],
  };
  expect(evaluate("u - 1", columns)).toEqual({ type: "uint64", values: [2n ** 64n - 2n, 2n ** 63n - 1n] });
  expect(evaluate("u > l", columns).values).toEqual([true, true]);
  expect(evaluate("l > -9223372036854775808", columns).values).toEqual([true, true]);
});

test("the last nanosecond of a year is in that year", () => {
  const columns = { t: ["", { kind: "timestamp", unit: "ns", utc: true }, [1704067199999999999n]] };
  expect(evaluate("year(t)", columns).values).toEqual([2023n]);
});

test("x is a list where the expression takes one, and otherwise each element", () => {
  const columns = { items: ["", { kind: "list", element: { kind: "int32" } }, [[1, null], null, []]] };
  expect(evaluate("x * 2", columns, {}).values).toEqual([[2, null], null, []]);
  expect(evaluate("length(x)", columns, {}).values).toEqual([2n, null, 0n]);
});

test("a long expression runs in little memory", () => {
  const values = Array.from({ length: 20_000 }, (_, at) => at);
  const sum = Array(400).fill("n").join(" + ");
  expect(evaluate(sum, { n: ["", { kind: "int32" }, values] }).values).toEqual(values.map((value) => 400 * value));
});

test("a guard keeps rows from an error", () => {
  expect(evaluate("i > 0 AND ln(i) > 1").values).toEqual([true, false, false, null, true, false, false, true]);
});

test.each([
  ["i + * 2", /Expected a value.*found "\*"\. At character 5:\n {2}i \+ \* 2\n {6}\^/],
  ["(i + 1", /Expected "\)", but the expression ends/],
  ["s = 'open", /no closing quote\. At character 5/],
  ["i > 0 && p", /Write AND/],
  ["1 + ii", /no column "ii"\. Did you mean "i"\? At character 5/],
  ["sqr(d)", /no function "sqr"\. Did you mean "sqrt"/],
  ["constructor(d)", /no function "constructor"/],
  ["pow(d)", /pow takes 2 arguments, not 1/],
  ["1 + (s * 2)", /\* needs numbers, but this is string.* At character 8/],
  ["s = i", /= cannot mix string and int32/],
  ["t > 'soon'", /"soon" cannot be converted to timestamp/],
  ["i AND p", /AND needs a condition/],
  ["i::INTEGRAL", /"INTEGRAL" is not a type/],
  [`${"(".repeat(100_000)}1`, /nested more than 500 deep/],
  [`i${" + 1".repeat(100_000)}`, /nested more than 500 deep/],
])("refuses expression %# at planning", (expr, message) => {
  expect(() => evaluate(expr)).toThrow(
    expect.objectContaining({ code: "usage", message: expect.stringMatching(message) }),
  );
});

test.each([
  ["1 + i * i * i", /Overflow: \* gives 64000000000000, which int32 cannot hold.* At character 11/],
  ["l * 1024", /Overflow: \* gives 9223372036854776832/],
  ["ln(i)", /-7 has no logarithm/],
  ["s::INT", /The value "a,b" cannot be converted to int32/],
])("%s names the value that it fails on", (expr, message) => {
  expect(() => evaluate(expr)).toThrow(
    expect.objectContaining({ code: "data", message: expect.stringMatching(message) }),
  );
});

test.each(["7 // i", "7 % i"])("%s is missing where i is 0", (expr) => {
  expect(evaluate(expr).values[2]).toBeNull();
});
