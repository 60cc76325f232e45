import { expect, test } from "vitest";
import { KeyForecast } from "../dist/exec/statistics/key-forecast.js";

const ROWS = 20e6;

/** The sizes to which a table grows while it is given `rows`, over its last number of keys. */
function sizesFor(keysAfter, rows = ROWS, plannedRows = rows) {
  const forecast = new KeyForecast(plannedRows);
  const sizes = [100_000];
  for (let done = 4096; done < rows; done += 4096) {
    const groups = Math.ceil(keysAfter(done));
    forecast.note({ rows: done, groups });
    const needed = groups + 4096;
    if (needed > sizes.at(-1)) sizes.push(needed * (forecast.growth ?? 2));
  }
  return sizes.map((size) => size / keysAfter(rows));
}

test.each([
  ["all new", (rows) => rows],
  ["a new one in every six rows", (rows) => rows / 6],
  ["with a long tail", (rows) => rows ** 0.9],
])("keys that are %s end in a table of their size, after few others", (_, keysAfter) => {
  const sizes = sizesFor(keysAfter);
  expect(sizes.at(-1)).toBeGreaterThanOrEqual(1);
  expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(1.7);
});

test("keys that stop coming leave a table at most six times too large", () => {
  for (const pool of [150e3, 250e3, 1e6, 5e6])
    expect(sizesFor((rows) => Math.min(rows, pool)).at(-1)).toBeLessThan(6.2);
});

test("lists that have more values than were planned for make it double", () => {
  const sizes = sizesFor((rows) => rows, ROWS, ROWS / 50);
  expect(sizes.at(-1) / sizes.at(-2)).toBeCloseTo(2, 1);
});
