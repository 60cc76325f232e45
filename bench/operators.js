// Sort, Groupby and TargetEncoding beside DuckDB at the same memory limit, and an edge list sorted in 256 MiB.
// Usage: npm run bench:operators -- [--rows N] [--edges N] [--memory MiB] [--rounds N] [sort|wide|groupby|lists|target|edges]...

import { parseArgs } from "node:util";
import { literal, parquet, query, writeQuery } from "../test/support/duckdb.js";
import { runDuckDB, runMillrace } from "./support/contenders.js";
import { draw, generated } from "./support/generated.js";
import {
  benchPath,
  bestInTurn,
  chosenCases,
  figures,
  freshPath,
  printMachine,
  printTable,
  verdict,
} from "./support/measure.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rows: { type: "string", default: "20000000" },
    edges: { type: "string", default: "40000000" },
    memory: { type: "string", default: "512" },
    rounds: { type: "string", default: "3" },
  },
});
const [rows, edges, memory, rounds] = ["rows", "edges", "memory", "rounds"].map((name) => Number(values[name]));
const MOST_TIMES_DUCKDB = 1.5;
const branch = (columns, op) => ({ branches: [{ columns, ops: [op] }] });
const FEATURES = Array.from({ length: 500 }, (_, at) => `x${at}`);

const events = () =>
  generated(
    "events",
    rows,
    `${draw(0, rows / 20, 2)} AS user, ${draw(1, rows / 100, 3)} AS item, 1700000000000 + i * 7919 % ${rows} AS ts,
     ${draw(2, 100000)} / 100 AS price, (${draw(3, 10)} = 0)::INTEGER AS label`,
  );

/** Each output is checked against DuckDB's, position by position. */
const JOBS = {
  sort: {
    about: "Sort by user and time",
    spec: branch(["*"], { op: "Sort", by: ["user", "ts"] }),
    sql: "FROM events ORDER BY user, ts",
    same: "a.user = b.user AND a.ts = b.ts AND a.item = b.item AND a.price = b.price AND a.label = b.label",
  },
  wide: {
    about: "Sort 500 floats, in 1/64 of the rows",
    input: () =>
      generated(
        "features",
        Math.ceil(rows / 64),
        `i * 7919 % ${rows} AS id, ${FEATURES.map((name, at) => `(${draw(at, 10000)} / 100)::FLOAT AS ${name}`)}`,
      ),
    spec: branch(["*"], { op: "Sort", by: ["id"] }),
    sql: "FROM events ORDER BY id",
    same: ["id", ...FEATURES].map((name) => `a.${name} = b.${name}`).join(" AND "),
  },
  groupby: {
    about: "Groupby: count, sum, mean, max",
    spec: branch(["user", "price"], { op: "Groupby", groupbyCols: "user", aggs: ["count", "sum", "mean", "max"] }),
    sql: "SELECT user, count(price) n, sum(price) total, avg(price) mean, max(price) most FROM events GROUP BY user ORDER BY user",
    same: "a.user = b.user AND price_count = n AND abs(price_sum - total) <= 1e-9 * total AND abs(price_mean - mean) <= 1e-9 * mean AND price_max = most",
  },
  lists: {
    about: "Groupby: lists in time order",
    spec: branch(["user", "item", "ts"], {
      op: "Groupby",
      groupbyCols: "user",
      sortCols: "ts",
      aggs: { item: "list" },
    }),
    sql: "SELECT user, list(item ORDER BY ts) items FROM events GROUP BY user ORDER BY user",
    same: "a.user = b.user AND item_list = items",
  },
  target: {
    about: "TargetEncoding of items, 3 folds",
    spec: branch(["item"], { op: "TargetEncoding", target: "label", dropFolds: false }),
    // The timed query draws its own folds. The check uses ours.
    sql: outOfFold("SELECT item, label, hash(file_row_number) % 3 AS fold, file_row_number AS place FROM numbered"),
    reference: (out) =>
      outOfFold(
        `SELECT item, label, __fold__ AS fold, numbered.file_row_number AS place FROM numbered POSITIONAL JOIN ${parquet(out)}`,
      ),
    same: "abs(TE_item_label - encoded) < 1e-6",
  },
};

function outOfFold(source) {
  return `, folded AS NOT MATERIALIZED (${source}),
    cells AS (SELECT item, fold, sum(label) s, count(label) n FROM folded GROUP BY ALL),
    others AS (SELECT item, fold, ((sum(s) OVER key - s + 20 * sum(s) OVER () / sum(n) OVER ()) / (sum(n) OVER key - n + 20))::FLOAT encoded
      FROM cells WINDOW key AS (PARTITION BY item))
    SELECT encoded, fold::UTINYINT fold FROM folded JOIN others USING (item, fold) ORDER BY place`;
}

const over = (file, sql) =>
  `WITH events AS NOT MATERIALIZED (FROM ${parquet(file)}),
     numbered AS NOT MATERIALIZED (FROM read_parquet(${literal(file)}, file_row_number = true)) ${sql}`;

/** A query that does not fit the limit has no time. */
const runLimitedDuckDB = (file, sql) =>
  runDuckDB(over(file, sql), `memory_limit = '${memory}MiB'`).catch((error) =>
    /Out of Memory/.test(error.message) ? { seconds: Number.POSITIVE_INFINITY } : Promise.reject(error),
  );

async function check(about, file, sql, same) {
  const expected = await writeQuery(freshPath("expected.parquet"), over(file, sql));
  const [{ wrong }] = await query(
    `SELECT count(*) FILTER ((${same}) IS NOT TRUE) AS wrong FROM ${parquet(benchPath("out-Millrace"))} a POSITIONAL JOIN ${parquet(expected)} b`,
  );
  if (wrong > 0) throw new Error(`${about}: ${wrong} rows differ from DuckDB's.`);
}

const chosen = chosenCases(positionals, [...Object.keys(JOBS), "edges"]);
printMachine();
const table = [];
for (const [name, { about, input = events, spec, sql, same, reference }] of Object.entries(JOBS)) {
  if (!chosen.includes(name)) continue;
  const file = await input();
  const { ours, theirs } = await bestInTurn(
    { ours: () => runMillrace(file, spec, memory), theirs: () => runLimitedDuckDB(file, sql) },
    rounds,
  );
  await check(about, file, reference?.(benchPath("out-Millrace")) ?? sql, same);
  const ratio = ours.seconds / theirs.seconds;
  const met = ratio <= MOST_TIMES_DUCKDB && ours.peakBytes <= memory * 2 ** 20;
  table.push([
    about,
    ...figures(ours),
    ...(ratio > 0 ? [...figures(theirs), ratio.toFixed(2)] : ["out of memory", "", "", ""]),
    verdict(met),
  ]);
}
if (table.length > 0)
  printTable(
    [
      `${rows} rows in ${memory} MiB`,
      "Millrace",
      "CPU",
      "Peak",
      "DuckDB",
      "CPU",
      "Peak",
      "Ratio",
      `At most ${MOST_TIMES_DUCKDB}`,
    ],
    table,
  );

if (chosen.includes("edges")) {
  const file = await generated(
    "edges",
    edges,
    `${draw(0, edges / 10, 2)} * 1000003 AS src, ${draw(1, edges / 10)} * 1000003 AS dst`,
  );
  const used = await runMillrace(file, branch(["*"], { op: "Sort", by: ["src", "dst"] }), 256);
  await check("Edges", file, "FROM events ORDER BY src, dst", "a.src = b.src AND a.dst = b.dst");
  printTable(
    ["Edges sorted", "Time", "CPU", "Peak", "Within 256 MiB"],
    [[edges, ...figures(used), verdict(used.peakBytes <= 256 * 2 ** 20)]],
  );
}
for (const name of ["out-Millrace", "out-DuckDB.parquet", "expected.parquet", "spill"]) freshPath(name);
