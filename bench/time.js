// Three windows, and a point-in-time join, beside Polars and DuckDB. Millrace runs in 512 MiB, and they have no limit.
// Usage: npm run bench:time -- [--rows N] [--keys N] [--memory MiB] [--rounds N] [windows|join]...

import { join } from "node:path";
import { parseArgs } from "node:util";
import { parquet, query } from "../test/support/duckdb.js";
import { runDuckDB, runMillrace } from "./support/contenders.js";
import { draw, generated } from "./support/generated.js";
import {
  benchPath,
  bestInTurn,
  chosenCases,
  figures,
  freshPath,
  measure,
  printMachine,
  printTable,
  repository,
  verdict,
} from "./support/measure.js";
import { python } from "./support/python.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rows: { type: "string", default: "20000000" },
    keys: { type: "string", default: "200000" },
    memory: { type: "string", default: "512" },
    rounds: { type: "string", default: "3" },
  },
});
const [rows, keys, memory, rounds] = ["rows", "keys", "memory", "rounds"].map((name) => Number(values[name]));
const LEAST_SPEEDUP = 1.2;
const SPAN_MICROSECONDS = 90 * 86400e6;

/** Times rise with the row and never tie, which suits the peers and leaves them one right answer. */
const timeOf = (count) => `make_timestamp(1700000000000000 + i * ${Math.floor(SPAN_MICROSECONDS / count)}) AS ts`;
const events = await generated(
  `payments-${keys}`,
  rows,
  `${draw(0, keys)} AS card, ${timeOf(rows)}, ${draw(1, 100000)} / 100 AS amount`,
);
const limits = await generated(
  `limits-${keys}`,
  rows / 10,
  `${draw(2, keys)} AS card, ${timeOf(rows / 10)}, ${draw(3, 100000)} / 10 AS credit`,
);

const windowOf = (frame, aggs) => ({
  columns: ["amount"],
  ops: [{ op: "Window", partitionCols: "card", orderBy: "ts", ...frame, aggs }],
});
const lastDays = (days) => `(byCard RANGE BETWEEN INTERVAL ${days} DAY PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING)`;

/** DuckDB is not asked to keep the rows in order, which Millrace and Polars do. */
const JOBS = {
  windows: {
    about: "Three windows",
    branches: [
      { columns: ["*"] },
      windowOf({ range: "1d" }, "sum"),
      windowOf({ range: "7d" }, "mean"),
      windowOf({ rows: 10 }, "max"),
    ],
    sql: `SELECT *, coalesce(sum(amount) OVER ${lastDays(1)}, 0) amount_sum_1d, avg(amount) OVER ${lastDays(7)} amount_mean_7d,
            max(amount) OVER (byCard ROWS BETWEEN 10 PRECEDING AND 1 PRECEDING) amount_max_10
          FROM ${parquet(events)} WINDOW byCard AS (PARTITION BY card ORDER BY ts)`,
    outputs: ["amount_sum_1d", "amount_mean_7d", "amount_max_10"],
  },
  join: {
    about: `Point-in-time join to ${rows / 10} rows`,
    branches: [{ columns: ["*"], ops: [{ op: "JoinExternal", table: limits, on: "card", asOf: "ts" }] }],
    sql: `SELECT a.*, credit FROM ${parquet(events)} a ASOF LEFT JOIN ${parquet(limits)} b USING (card, ts)`,
    outputs: ["credit"],
  },
};

const runPolars = (name) =>
  measure([
    python(),
    join(repository, "bench/peers/time_polars.py"),
    name,
    events,
    limits,
    freshPath("out-Polars.parquet"),
  ]);

/** Every row is held to Polars's, and the totals to DuckDB's. */
async function check({ about, outputs }) {
  const [ours, polars, duckdb] = ["out-Millrace", "out-Polars.parquet", "out-DuckDB.parquet"].map((name) =>
    parquet(benchPath(name)),
  );
  const same = ["card", "amount", ...outputs].map(
    (name) => `coalesce(abs(a.${name} - b.${name}) < 1e-6, a.${name} IS NULL AND b.${name} IS NULL)`,
  );
  const [{ wrong }] = await query(
    `SELECT count(*) FILTER ((a.ts = b.ts AND ${same.join(" AND ")}) IS NOT TRUE) AS wrong FROM ${ours} a POSITIONAL JOIN ${polars} b`,
  );
  if (wrong > 0) throw new Error(`${about}: ${wrong} rows differ from Polars's.`);
  const totals = (table) => query(`SELECT ${outputs.map((name) => `fsum(${name}) AS ${name}`)} FROM ${table}`);
  const [[mine], [theirs]] = [await totals(ours), await totals(duckdb)];
  const off = outputs.find((name) => !(Math.abs(mine[name] / theirs[name] - 1) < 1e-10));
  if (off) throw new Error(`${about}: the total of ${off} differs from DuckDB's.`);
}

const chosen = chosenCases(positionals, Object.keys(JOBS));
printMachine();
const table = [];
for (const name of chosen) {
  const job = JOBS[name];
  const best = await bestInTurn(
    {
      Millrace: () => runMillrace(events, { branches: job.branches }, memory),
      Polars: () => runPolars(name),
      DuckDB: () => runDuckDB(job.sql, "preserve_insertion_order = false"),
    },
    rounds,
  );
  await check(job);
  const speedup = Math.min(best.Polars.seconds, best.DuckDB.seconds) / best.Millrace.seconds;
  const met = verdict(speedup >= LEAST_SPEEDUP && best.Millrace.peakBytes <= memory * 2 ** 20);
  for (const [engine, used] of Object.entries(best))
    table.push(
      engine === "Millrace"
        ? [job.about, engine, ...figures(used), speedup.toFixed(2), met]
        : ["", engine, ...figures(used)],
    );
}
printTable(
  [`${rows} rows, ${keys} keys`, "Engine", "Time", "CPU", "Peak", "Speed-up", `${LEAST_SPEEDUP} in ${memory} MiB`],
  table,
);
for (const name of ["out-Millrace", "out-Polars.parquet", "out-DuckDB.parquet", "spill"]) freshPath(name);
