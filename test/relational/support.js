import { expect } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";

/** SQL for a whole number below `count` that looks random, and follows from the row `i`, the seed and a salt. */
export const draw = (seed, salt, count) => `(hash(i * 7919 + ${seed * 101 + salt}) % ${count})::BIGINT`;

/** Rows of many types with missing values. Key 7 holds half of them, and `i` is each row's position. */
export function writeEvents(path, seed, rows = 600) {
  const orNull = (salt, value) => `CASE WHEN ${draw(seed, salt, 9)} > 0 THEN ${value} END`;
  return writeQuery(
    path,
    `SELECT i,
       CASE WHEN ${draw(seed, 1, 2)} = 0 THEN 7 ELSE ${orNull(2, `${draw(seed, 3, 60)} - 9`)} END::INTEGER AS k,
       ${orNull(4, `['', 'é', 'a', 'a long shared prefix 1', 'a long shared prefix 2'][1 + ${draw(seed, 5, 5)}]`)} AS s,
       ${orNull(6, `(${draw(seed, 7, 40)} - 20) / 4`)}::DOUBLE AS x,
       ${orNull(8, `9007199254740993 + ${draw(seed, 9, 50)}`)} AS big,
       ${orNull(10, `(${draw(seed, 11, 30)} - 15) / 2`)}::DECIMAL(20, 2) AS d,
       ${orNull(12, `range(${draw(seed, 13, 3)})`)} AS tags
     FROM range(${rows}) AS t(i)`,
  );
}

const approximate = (value) => (typeof value === "number" ? expect.closeTo(value, 4) : value);

/** Compares rows with DuckDB's answer to a query, in which `events` is the file at `path`. */
export async function expectRows(rows, path, sql) {
  const expected = await query(`WITH events AS (FROM ${parquet(path)}) ${sql}`);
  expect(expected.length).toBeGreaterThan(0);
  expect(rows).toEqual(
    expected.map((row) => Object.fromEntries(Object.entries(row).map(([name, value]) => [name, approximate(value)]))),
  );
}

export const branch = (columns, ...ops) => ({ branches: [{ columns, ops }] });
