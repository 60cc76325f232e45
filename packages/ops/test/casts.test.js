import { decimalText, FLOAT32, FLOAT64, STRING } from "@millrace/core";
import { conversionOf } from "@millrace/ops";
import fc from "fast-check";
import { expect, test } from "vitest";
import { literal, query } from "../../../test/support/duckdb.js";
import { evaluateOver } from "./evaluate.js";

const drawn = (values) => fc.sample(fc.option(values), { seed: 4, numRuns: 200, unbiased: true });
const spelt = (type, values) => evaluateOver({ x: ["", type, values] }, "x::VARCHAR").values;
const inDuckDb = async (cells, expr) =>
  (await query(`SELECT ${expr} AS result FROM unnest([${cells}]) t(x)`)).map(({ result }) => result);

test.each([
  [12, 2],
  [18, 0],
  [38, 18],
  [38, 4],
])("decimal(%i, %i) is rounded to integers and spelt as in DuckDB", async (precision, scale) => {
  const [one, most] = [10n ** BigInt(scale), 10n ** BigInt(precision) - 1n];
  const halves = fc
    .tuple(fc.oneof(fc.bigInt(-300n, 300n), fc.bigInt(2n ** 52n, 2n ** 54n)), fc.bigInt(-1n, 1n))
    .map(([whole, nudge]) => (whole * one + one / 2n + nudge) % most);
  const values = drawn(fc.oneof(halves, fc.bigInt(-most, most)));
  const sql = `DECIMAL(${precision}, ${scale})`;
  const cells = values.map((units) => `${units === null ? "NULL" : literal(decimalText(units, scale))}::${sql}`);
  const columns = { x: [sql, { kind: "decimal", precision, scale }, values] };
  for (const expr of ["TRY_CAST(x AS BIGINT)", "TRY_CAST(x AS TINYINT)", "x::VARCHAR"])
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
  const type = time("ms", true);
  const [first, last] = [-62_167_219_200_000n, 253_402_300_799_990n];
  const texts = ["0000-01-01 00:00:00+00", "9999-12-31 23:59:59.99+00"];
  expect(spelt(type, [first, last])).toEqual(texts);
  for (const beyond of [first - 1n, last + 10n]) expect(spelt(type, [first, last, beyond]).slice(0, 2)).toEqual(texts);
});

test.each([0, 1, 7, 19, 38])("decimals of %i places whose digits fit 64 bits keep every place", (scale) => {
  const values = [0n, 1n, -1n, 2n ** 63n - 1n, 1n - 2n ** 63n];
  for (let digits = 1n; digits < 19n; digits++) values.push(10n ** digits, 1n - 10n ** digits);
  expect(spelt({ kind: "decimal", precision: 38, scale }, values)).toEqual(
    values.map((units) => decimalText(units, scale)),
  );
});

test("the least and greatest integers, and truth values, are spelt in full", () => {
  expect(spelt({ kind: "int64" }, [-(2n ** 63n), 0n])).toEqual(["-9223372036854775808", "0"]);
  expect(spelt({ kind: "uint64" }, [2n ** 64n - 1n, null])).toEqual(["18446744073709551615", null]);
  expect(spelt({ kind: "bool" }, [true, null, false])).toEqual(["true", null, "false"]);
});

const floats = fc.oneof(
  fc.double({ noNaN: true }),
  fc.tuple(fc.integer(), fc.integer({ min: -14, max: 8 })).map(([digits, power]) => Number(`${digits}e${power}`)),
  fc.tuple(fc.maxSafeInteger(), fc.integer({ min: -70, max: 2 })).map(([whole, power]) => whole * 2 ** power),
);

test("doubles are spelt as DuckDB spells them", async () => {
  const values = drawn(floats);
  const cells = values.map(
    (value) => `${value === null ? "NULL" : `'${Object.is(value, -0) ? "-0" : value}'`}::DOUBLE`,
  );
  expect(spelt(FLOAT64, values)).toEqual(await inDuckDb(cells, "x::VARCHAR"));
});

test.each([
  [FLOAT32, Math.fround, 2 ** -24],
  [FLOAT64, Number, 2 ** -53],
])("a batch of %j is spelt as its values are one by one", (type, round, step) => {
  const values = [0, -0, 2_097_152.25, ...fc.sample(floats, { seed: 5, numRuns: 20_000, unbiased: true })];
  for (let power = -15; power < 55; power++)
    for (const nudge of [-2, -1, 0, 2]) values.push(2 ** power * (1 + nudge * step), 10 ** power * (1 + nudge * step));
  const rounded = values.map((value) => round(value));
  expect(spelt(type, rounded)).toEqual(rounded.map(conversionOf(type, STRING)));
});

const TIME_TEXTS = ["2024-03-01", "1969-12-31 23:59:59", "2024-03-01T00:30:00.5", "1700-01-01 00:00:00.123456"];

test("text with a time is cast to its date as in DuckDB", async () => {
  const expr = "(x::DATE)::VARCHAR";
  expect(evaluateOver({ x: ["", STRING, TIME_TEXTS] }, expr).values).toEqual(
    await inDuckDb(TIME_TEXTS.map(literal), expr),
  );
});

test.each([{ kind: "date" }, time("ms"), time("us", true), time("ns")])(
  "a batch of text with any offset, sound or not, is cast to %j as its values are one by one",
  (type) => {
    const ends = ["", "Z", "+00", "-01", "+0530", "-23:59", "+24", "+01:60", "+1", "+01:3", "+01-30", "z", ".", ".Z"];
    const texts = TIME_TEXTS.flatMap((text) => ends.map((end) => text + end));
    const name = type.kind === "date" ? "DATE" : type.utc ? "TIMESTAMPTZ" : `TIMESTAMP_${type.unit}`;
    expect(evaluateOver({ x: ["", STRING, texts] }, `TRY_CAST(x AS ${name})`).values).toEqual(
      texts.map((text) => conversionOf(STRING, type)(text) ?? null),
    );
  },
);
