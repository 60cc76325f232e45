import { INT32, INT64, STRING, vectorOf } from "@millrace/core";
import { createArena } from "@millrace/kernels";
import { orderOf } from "@millrace/ops";
import { expect, test } from "vitest";

const ROWS = 3000;

function compare(a, b, descending) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  return (descending ? -1 : 1) * (Number(a > b) - Number(a < b));
}

const SPANS = [[0], [5], [22], [23], [31], [32], [64], [3, 19], [2, 50], [4, 63], [6, 3, 20]];

test.each(
  SPANS.flatMap((spans) => [
    [spans, true],
    [spans, false],
  ]),
)("keys that span %j bits sort stably (with missing values, which come last: %s)", (spans, hasMissing) => {
  const scope = createArena(2 ** 22).open("the test");
  const columns = spans.map((bits, key) =>
    Array.from({ length: ROWS }, (_, row) =>
      hasMissing && row % (11 + key) === 0
        ? null
        : BigInt.asIntN(bits, (BigInt((row % 700) + key) * 0x9e3779b97f4a7c15n) >> 7n),
    ),
  );
  const isDescending = (key) => (spans[0] + key) % 2 === 1;
  const keys = columns.map((values, key) => ({
    values: vectorOf(scope, INT64, values),
    descending: isDescending(key),
  }));
  const expected = [...columns[0].keys()].sort((a, b) =>
    columns.reduce((order, values, key) => order || compare(values[a], values[b], isDescending(key)), 0),
  );
  expect([...orderOf(scope, keys)]).toEqual(expected);
});

test.each([1, 2, 3, 4, 5, 7, 1030])("%d rows of two int32 keys, with the extremes among them, sort stably", (rows) => {
  const scope = createArena(2 ** 22).open("the test");
  const pool = [3, 2 ** 31 - 1, -7, 3, -(2 ** 31), 0];
  const columns = [1, 5].map((stride) =>
    Array.from({ length: rows }, (_, row) => pool[(row * stride + (row >> 3)) % 6]),
  );
  const expected = [...columns[0].keys()].sort(
    (a, b) => columns[0][a] - columns[0][b] || columns[1][a] - columns[1][b],
  );
  expect([
    ...orderOf(
      scope,
      columns.map((values) => ({ values: vectorOf(scope, INT32, values) })),
    ),
  ]).toEqual(expected);
});

const scrambled = (row) => BigInt.asUintN(64, BigInt(row + 1) * 0x9e3779b97f4a7c15n);
const SHAPES = {
  even: (row) => scrambled(row),
  "one far from the rest": (row) => (row === 40 ? 2n ** 63n - 1n : scrambled(row) % 5000n),
  "clusters that differ only in their lowest bits": (row) => ((scrambled(row) % 7n) << 61n) + (scrambled(row) >> 58n),
  "of every magnitude": (row) => scrambled(row) >> BigInt(row % 64),
  "in order but for the last": (row, rows) => BigInt((row + 1) % rows),
};

test.each(
  Object.keys(SHAPES)
    .flatMap((shape) => [33, 1025, 20_000].map((rows) => [rows, shape]))
    .concat([[700_000, "even"]]),
)("%d keys, %s, sort stably, alone and as the second key", (rows, shape) => {
  const scope = createArena(2 ** 26).open("the test");
  const values = Array.from({ length: rows }, (_, row) => BigInt.asIntN(64, SHAPES[shape](row, rows)));
  const key = { values: vectorOf(scope, INT64, values) };
  const thirds = {
    values: vectorOf(
      scope,
      INT32,
      [...values.keys()].map((row) => row % 3),
    ),
  };
  const expected = [...values.keys()].sort((a, b) => compare(values[a], values[b]));
  const firstDifference = (order) => order.findIndex((row, at) => row !== expected[at]);
  expect(firstDifference(orderOf(scope, [key]))).toBe(-1);
  expected.sort((a, b) => (a % 3) - (b % 3));
  expect(firstDifference(orderOf(scope, [thirds, key]))).toBe(-1);
});

const RUN_LENGTHS = {
  "two even runs": [700, 700],
  "a lone row before a long run": [1, 900],
  "a lone row after a long run": [900, 1],
  "an odd number of uneven runs": [2, 1500, 3, 40, 800, 1, 333],
  "as many runs as are merged": Array(32).fill(131),
  "more runs than are merged": Array(33).fill(131),
};

test.each(Object.keys(RUN_LENGTHS).flatMap((runs) => [3n, 1000n, 2n ** 64n].map((distinct) => [runs, distinct])))(
  "keys in %s, drawn from %d, sort stably",
  (runs, distinct) => {
    const scope = createArena(2 ** 22).open("the test");
    const values = RUN_LENGTHS[runs].flatMap((length, run) =>
      Array.from({ length }, (_, row) => BigInt.asIntN(64, scrambled(5000 * run + row) % distinct)).sort(compare),
    );
    const expected = [...values.keys()].sort((a, b) => compare(values[a], values[b]));
    expect([...orderOf(scope, [{ values: vectorOf(scope, INT64, values) }])]).toEqual(expected);
  },
);

const few = (row) => (row % 13 === 0 ? null : "a".repeat(row % 3) + "xy".repeat(row % 11).slice(0, row % 19));
const TEXTS = {
  "few are distinct": few,
  "they begin to differ halfway": (row) => (row < 20_000 ? few(row) : `${scrambled(row)}`),
  "all are missing": () => null,
};

test.each(Object.keys(TEXTS).flatMap((shape) => [false, true].map((descending) => [shape, descending])))(
  "strings sort stably when %s, alone and around a number (descending: %s)",
  (shape, descending) => {
    const scope = createArena(2 ** 25).open("the test");
    const [texts, numbers, others] = [TEXTS[shape], (row) => row % 7, (row) => few(3 * row + 1)].map((valueAt) =>
      Array.from({ length: 40_000 }, (_, row) => valueAt(row)),
    );
    for (const columns of [[texts], [texts, numbers, others]]) {
      const keys = columns.map((values, key) => ({
        values: vectorOf(scope, values === numbers ? INT32 : STRING, values),
        descending: descending && key === 0,
      }));
      const expected = [...texts.keys()].sort((a, b) =>
        columns.reduce((order, values, key) => order || compare(values[a], values[b], keys[key].descending), 0),
      );
      expect(orderOf(scope, keys).findIndex((row, at) => row !== expected[at])).toBe(-1);
    }
  },
);
