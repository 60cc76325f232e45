import { decimalText } from "@millrace/core";
import fc from "fast-check";
import { expect, test } from "vitest";
import { literal, query } from "../../../test/support/duckdb.js";
import { evaluateOver } from "./evaluate.js";

const drawn = (values) => fc.sample(fc.option(values), { seed: 4, numRuns: 200, unbiased: true });
const inDuckDb = async (cells, expr) =>
  (await query(`SELECT ${expr} AS result FROM unnest([${cells}]) t(x)`)).map(({ result }) => result);

test.each([
  [12, 2],
  [18, 0],
  [38, 18],
  [38, 4],
])("decimal(%i, %i) is rounded to integers as DuckDB rounds it", async (precision, scale) => {
  const [one, most] = [10n ** BigInt(scale), 10n ** BigInt(precision) - 1n];
  const halves = fc
    .tuple(fc.oneof(fc.bigInt(-300n, 300n), fc.bigInt(2n ** 52n, 2n ** 54n)), fc.bigInt(-1n, 1n))
    .map(([whole, nudge]) => (whole * one + one / 2n + nudge) % most);
  const values = drawn(fc.oneof(halves, fc.bigInt(-most, most)));
  const sql = `DECIMAL(${precision}, ${scale})`;
  const cells = values.map((units) => `${units === null ? "NULL" : literal(decimalText(units, scale))}::${sql}`);
  const columns = { x: [sql, { kind: "decimal", precision, scale }, values] };
  for (const expr of ["TRY_CAST(x AS BIGINT)", "TRY_CAST(x AS TINYINT)"])
    expect(evaluateOver(columns, expr).values).toEqual(await inDuckDb(cells, expr));
});

test("a decimal that does not fit is shown with its point", () => {
  const columns = { x: ["", { kind: "decimal", precision: 9, scale: 2 }, [100n, 12750n]] };
  expect(() => evaluateOver(columns, "x::TINYINT")).toThrow(/The value 127\.50 cannot be converted to int8/);
});

const time = (unit, utc = false) => ({ kind: "timestamp", unit, utc });
const ticks = (perSecond, first, last) =>
  fc
    .tuple(
      fc.bigInt(first, last),
      fc.bigInt(0n, perSecond - 1n),
      fc.constantFrom(1n, 1000n, perSecond / 10n, perSecond),
    )
    .map(([seconds, fraction, step]) => seconds * perSecond + fraction - (fraction % step));
const YEARS_1_TO_9999 = [-62_135_596_800n, 253_402_300_799n];

test.each([
  ["make_timestamp(1000 * x)", time("ms"), ticks(10n ** 3n, ...YEARS_1_TO_9999)],
  ["make_timestamp(x)", time("us"), ticks(10n ** 6n, ...YEARS_1_TO_9999)],
  ["make_timestamp_ns(x)", time("ns"), ticks(10n ** 9n, -9_000_000_000n, 9_000_000_000n)],
  ["DATE '1970-01-01' + x::INT", { kind: "date" }, fc.integer({ min: -719_162, max: 2_932_896 })],
])("%s is spelt as DuckDB spells it", async (sql, type, times) => {
  const values = drawn(times);
  const cells = values.map((value) => `${value ?? "NULL"}::BIGINT`);
  expect(evaluateOver({ x: ["", type, values] }, "x::VARCHAR").values).toEqual(
    await inDuckDb(cells, `(${sql})::VARCHAR`),
  );
});

test("a time is spelt the same beside one whose year does not have four digits", () => {
  const spelt = (values) => evaluateOver({ x: ["", time("ms", true), values] }, "x::VARCHAR").values;
  const [first, last] = [-62_167_219_200_000n, 253_402_300_799_990n];
  const texts = ["0000-01-01 00:00:00+00", "9999-12-31 23:59:59.99+00"];
  expect(spelt([first, last])).toEqual(texts);
  for (const beyond of [first - 1n, last + 10n]) expect(spelt([first, last, beyond]).slice(0, 2)).toEqual(texts);
});
