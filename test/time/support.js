import { Dataset } from "millrace";
import { expect } from "vitest";
import { draw } from "../relational/support.js";
import { parquet, query, writeQuery } from "../support/duckdb.js";

/**
 * Events in no order of time, with ties, missing values and times before 1970. Key 7 holds half of the rows, `i` is
 * each row's position, and `t`, `f`, `ts`, `day` and `dec` are one time in five types. No float holds `dec`.
 */
export function writeHistory(path, seed, rows = 400, options = "") {
  const orNull = (salt, value) => `CASE WHEN ${draw(seed, salt, 8)} > 0 THEN ${value} END`;
  return writeQuery(
    path,
    `SELECT *, t / 4 AS f, make_timestamp(t * 3600000000) AS ts, DATE '1970-01-01' + t::INTEGER AS day,
       (17000000000000000 + t * 0.1)::DECIMAL(18, 1) AS dec FROM (
       SELECT i,
         CASE WHEN ${draw(seed, 1, 2)} = 0 THEN 7 ELSE ${orNull(2, draw(seed, 3, 12))} END::INTEGER AS k,
         ${orNull(4, `['', 'é', 'a', 'a long shared prefix 1', 'a long shared prefix 2'][1 + ${draw(seed, 5, 5)}]`)} AS s,
         ${orNull(6, `${draw(seed, 7, 120)} - 60`)} AS t,
         ${orNull(8, `(${draw(seed, 9, 4000)} - 2000) / 7`)}::DOUBLE AS x,
         ${orNull(10, `${draw(seed, 11, 50)} - 20`)}::INTEGER AS n,
         ${orNull(12, `(${draw(seed, 13, 30)} - 15) / 2`)}::DECIMAL(20, 2) AS d
       FROM range(${rows}) AS r(i))`,
    options,
  );
}

const AGGREGATES = {
  count: (x, over) => `count(${x}) ${over}`,
  sum: (x, over) => `coalesce(sum(${x}) ${over}, 0)`,
  mean: (x, over) => `avg(${x}) ${over}`,
  std: (x, over) => `stddev_samp(${x}) ${over}`,
  min: (x, over) => `min(${x}) ${over}`,
  max: (x, over) => `max(${x}) ${over}`,
  first: (x, over) => `list_filter(list(${x}) ${over}, lambda v: v IS NOT NULL)[1]`,
  last: (x, over) => `list_filter(list(${x}) ${over}, lambda v: v IS NOT NULL)[-1]`,
  list: (x, over) => `coalesce(list(${x}) ${over}, [])`,
};
const IN_ORDER = ["first", "last", "list"];

/**
 * The outputs of a Window as DuckDB's expressions, by name. `between` is its range frame. DuckDB leaves the order of
 * ties in such a frame open, so aggregates that depend on it are told.
 */
export function windowColumns({ partitionCols = [], orderBy, range, rows, includeCurrent, aggs }, between) {
  const partition = `PARTITION BY ${[partitionCols, `${orderBy} IS NULL`].flat().join(", ")}`;
  const start = rows === undefined ? "UNBOUNDED" : includeCurrent ? rows - 1 : rows;
  const over =
    range === undefined
      ? `OVER (${partition} ORDER BY ${orderBy}, i ROWS BETWEEN ${start} PRECEDING AND ${includeCurrent ? 0 : 1} PRECEDING)`
      : `OVER (${partition} ORDER BY ${orderBy} RANGE BETWEEN ${between})`;
  return Object.entries(aggs).flatMap(([name, kinds]) =>
    [kinds].flat().map((kind) => {
      const argument = range !== undefined && IN_ORDER.includes(kind) ? `${name} ORDER BY ${orderBy}, i` : name;
      const sql = `CASE WHEN ${orderBy} IS NOT NULL THEN ${AGGREGATES[kind](argument, over)} END`;
      return {
        name: `${name}_${kind}_${range ?? rows ?? "all"}`,
        sql,
        isRounded: ["sum", "mean", "std"].includes(kind),
      };
    }),
  );
}

/** Holds an output folder, row by row, to the columns computed over `source`, which has `i` as its order. */
export async function expectColumns(out, source, columns) {
  const differs = ({ name, isRounded }) =>
    isRounded
      ? `coalesce(abs(a."${name}" - b."${name}") > 1e-7, (a."${name}" IS NULL) <> (b."${name}" IS NULL))`
      : `a."${name}" IS DISTINCT FROM b."${name}"`;
  const expected = `SELECT i, ${columns.map(({ name, sql }) => `${sql} AS "${name}"`)} FROM ${source} ORDER BY i`;
  const checked = [{ name: "i" }, ...columns];
  const [wrong] = await query(
    `SELECT count(*) > 0 AS "has rows", ${checked.map((column) => `count(*) FILTER (${differs(column)})::INTEGER AS "${column.name}"`)}
     FROM ${parquet(out)} a POSITIONAL JOIN (${expected}) b`,
  );
  expect(wrong).toEqual({ "has rows": true, ...Object.fromEntries(checked.map(({ name }) => [name, 0])) });
}

/** A workflow of `i` and each Window's outputs. */
export const windowSpec = (windows) => ({
  branches: [
    { columns: ["i"] },
    ...windows.map((options) => ({ columns: Object.keys(options.aggs), ops: [{ op: "Window", ...options }] })),
  ],
});

/** All of a small dataset, as serving takes and gives rows. */
export const plainRows = async (path) => (await Dataset.open(path)).head(1e4);
