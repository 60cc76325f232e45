// Short jobs, most of one operator, in Millrace and DuckDB. They have no target: they show which operators are slow.
// Usage: npm run bench:everyday -- [--rounds N] [--rows N] [JOB...]

import { mkdirSync } from "node:fs";
import { parseArgs } from "node:util";
import { literal } from "../test/support/duckdb.js";
import { cachedFile, peerScript } from "./support/criteo-data.js";
import {
  benchPath,
  bestInTurn,
  chosenCases,
  freshPath,
  measure,
  millrace,
  printMachine,
  printTable,
  specFile,
  warm,
} from "./support/measure.js";
import { python } from "./support/python.js";
import { inSuite } from "./support/suite-data.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "3" }, rows: { type: "string", default: "8000000" } },
});
const visits = cachedFile(`visits-${values.rows}.parquet`, "everyday_data.py", "visits", values.rows);
const users = cachedFile("users.parquet", "everyday_data.py", "users", 1_000_000);

const job = (columns, op, sql) => ({ spec: { branches: [{ columns, ops: [op] }] }, sql });
const derived = (expr) =>
  job(["score"], { op: "Derive", name: "result", expr }, `SELECT ${expr} AS result FROM visits`);
const grouped = (key, column, aggregate, sql) =>
  job(
    [key, column],
    { op: "Groupby", groupbyCols: [key], aggs: { [column]: [aggregate] } },
    `SELECT ${key}, ${sql} AS ${column}_${aggregate} FROM visits GROUP BY ${key} ORDER BY ${key}`,
  );

const VISIT_COLUMNS = ["user_id", "login", "city", "category", "item", "price", "score"];

const JOBS = {
  "is-null": derived("price IS NULL"),
  case: derived("CASE WHEN score < 0 THEN 'low' WHEN price > 10 THEN 'dear' ELSE city END"),
  in: derived(`login IN (${Array.from({ length: 40 }, (_, at) => `'user-${977 * at}'`)})`),
  regex: derived(String.raw`regexp_extract(login, '(\d\d)$', 1)`),
  decimal: derived("amount::DOUBLE * 1.2"),
  explode: job(["tags"], { op: "Explode" }, "SELECT unnest(tags) AS tags FROM visits"),
  sort: job(["login", "score"], { op: "Sort", by: ["login"] }, "SELECT login, score FROM visits ORDER BY login"),
  join: job(
    ["user_id", "score"],
    { op: "JoinExternal", table: users, on: "user_id" },
    `SELECT user_id, score, age, segment FROM visits LEFT JOIN read_parquet(${literal(users)}) USING (user_id)`,
  ),
  "join-groupby": job(
    ["item"],
    { op: "JoinGroupby", contCols: ["score"], stats: ["count", "mean"] },
    `SELECT item_count, item_score_mean FROM visits
     JOIN (SELECT item, count(*) AS item_count, avg(score)::FLOAT AS item_score_mean FROM visits GROUP BY item) USING (item)`,
  ),
  "by-login": {
    spec: {
      branches: [
        { op: "Categorify" },
        { op: "TargetEncoding", target: "category", kfold: 1 },
        { op: "JoinGroupby", contCols: ["score"], stats: ["mean"] },
      ].map((op) => ({ columns: ["login"], ops: [op] })),
    },
    sql: `SELECT id AS login, TE_login_category, login_score_mean FROM visits JOIN (
      SELECT login, 2 + row_number() OVER (ORDER BY count(*) DESC, login) AS id, avg(score)::FLOAT AS login_score_mean,
        ((sum(category) + 20 * (SELECT avg(category) FROM visits)) / (count(*) + 20))::FLOAT AS TE_login_category
      FROM visits GROUP BY login) USING (login)`,
  },
  "sum-by-text": grouped("login", "score", "sum", "sum(score)"),
  median: grouped("city", "score", "median", "median(score)"),
  "min-text": grouped("city", "login", "min", "min(login)"),
  last: job(
    ["item", "score", "category"],
    { op: "Groupby", groupbyCols: ["item"], sortCols: ["score"], aggs: { category: ["last"] } },
    "SELECT item, arg_max(category, score) AS category_last FROM visits GROUP BY item ORDER BY item",
  ),
  distinct: job(["item", "category"], { op: "Distinct" }, "SELECT DISTINCT item, category FROM visits"),
  "distinct-rows": job(VISIT_COLUMNS, { op: "Distinct" }, `SELECT DISTINCT ${VISIT_COLUMNS} FROM visits`),
};

async function compare(name) {
  const { spec, sql } = JOBS[name];
  const workflow = specFile("job.json", spec);
  const best = await bestInTurn(
    {
      ours: () => measure(millrace("run", visits, "--workflow", workflow, "--out", freshPath("out-Millrace"))),
      theirs() {
        mkdirSync(freshPath("out-DuckDB"));
        const view = `CREATE VIEW visits AS FROM read_parquet(${literal(visits)})`;
        const copy = `COPY (${sql}) TO ${literal(benchPath("out-DuckDB", "out.parquet"))}`;
        return measure([python(), inSuite("run_sql.py"), `${view}; ${copy}`]);
      },
    },
    Number(values.rounds),
  );
  await measure(peerScript("compare.py", benchPath("out-Millrace"), benchPath("out-DuckDB"), "--any-order"));
  const [ours, theirs] = [best.ours.seconds, best.theirs.seconds];
  return [name, `${ours.toFixed(2)} s`, `${theirs.toFixed(2)} s`, (theirs / ours).toFixed(2)];
}

const chosen = chosenCases(positionals, Object.keys(JOBS));
printMachine();
await warm(visits);
const rows = [];
for (const name of chosen) rows.push(await compare(name));
printTable(["Job", "Millrace", "DuckDB 1.5", "Ratio"], rows);
console.log("The outputs agree.");
