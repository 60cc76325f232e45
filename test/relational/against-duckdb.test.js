import { differenceLag, groupby, joinExternal, joinGroupby, sort, targetEncoding } from "millrace";
import { describe, expect, test } from "vitest";
import { parquet, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { branch, draw, expectRows, writeEvents } from "./support.js";

const JOINED = "FROM events LEFT JOIN side ON events.k IS NOT DISTINCT FROM side.k";

describe.each([
  { name: "in memory", seed: 1, tuning: {} },
  { name: "with spilling forced", seed: 2, tuning: SPILL_EVERYTHING },
])("$name", ({ seed, tuning }) => {
  async function check(spec, sql) {
    tune(tuning);
    const events = await writeEvents(workspace()("events.parquet"), seed, 400);
    const result = await runWorkflow(spec, events);
    await expectRows(result.rows, events, sql);
    return { ...result, events };
  }

  /** Key 7 has many rows, some rows are alike, and one key is missing. */
  const writeSide = () =>
    writeQuery(
      workspace()("side.parquet"),
      `SELECT CASE WHEN i < 4 THEN 7 ELSE nullif(${draw(seed, 1, 40)}, 3) END AS k, 'v' || i % 2 AS v, [i % 2] AS l, i AS n FROM range(90) AS t(i)`,
    );

  test.each([
    [["k", "x"], [true, false], "k, x DESC NULLS LAST"],
    [["s", "d", "big"], [false, true, true], "s DESC NULLS LAST, d, big"],
  ])("Sort by %j is stable, with missing values last", (by, ascending, order) =>
    check(branch(["*"], sort({ by, ascending })), `FROM events ORDER BY ${order}, i`),
  );

  test("Groupby gives one row for a key that holds half the rows", () =>
    check(
      branch(
        ["k", "x", "s", "big", "d", "tags"],
        groupby({
          groupbyCols: "k",
          sortCols: "x",
          ascending: false,
          aggs: {
            x: ["count", "nunique", "sum", "mean", "median", "var", "std", "min"],
            s: ["list", "first", "last", "nunique", "max"],
            big: ["sum", "max"],
            d: "min",
            tags: "list",
          },
        }),
      ),
      `SELECT k, count(x) x_count, count(DISTINCT x) x_nunique, coalesce(sum(x), 0) x_sum, avg(x) x_mean, median(x) x_median,
         var_samp(x) x_var, stddev_samp(x) x_std, min(x) x_min, list(s ORDER BY x DESC NULLS LAST, i) s_list,
         first(s ORDER BY x, i) s_first, last(s ORDER BY x, i) s_last, count(DISTINCT s) s_nunique, max(s) s_max,
         coalesce(sum(big), 0)::BIGINT big_sum, max(big) big_max, min(d) d_min, list(tags ORDER BY x DESC NULLS LAST, i) tags_list
       FROM events WHERE k IS NOT NULL GROUP BY k ORDER BY k`,
    ));

  test("stages stack, and statistics are fitted on their output", () =>
    check(
      {
        ...branch(["k", "s", "x"], groupby({ groupbyCols: ["s", "k"], aggs: "count" })),
        after: [sort({ by: "x_count", ascending: false }), { op: "Normalize", columns: ["x_count"] }],
      },
      `SELECT k, s, (n - avg(n) OVER ()) / stddev_samp(n) OVER () AS x_count
       FROM (SELECT k, s, count(x) n FROM events WHERE k IS NOT NULL AND s IS NOT NULL GROUP BY ALL) ORDER BY n DESC, s, k`,
    ));

  test("DifferenceLag crosses tasks, also those that a filter has emptied", () => {
    const lag = (column, shift) => {
      const other = (name) => `lag(${name}, ${shift}) OVER (ORDER BY i)`;
      return `CASE WHEN k = ${other("k")} THEN ${column} - ${other(column)} END::FLOAT AS "${column}_difference_lag_${shift}"`;
    };
    return check(
      {
        before: [{ op: "Filter", where: "i < 60 OR i > 290" }],
        branches: [
          { columns: ["x", "big"], ops: [differenceLag({ partitionCols: "k", shift: [1, -3, 70] })] },
          { columns: ["i"] },
        ],
      },
      `SELECT ${["x", "big"].flatMap((column) => [1, -3, 70].map((shift) => lag(column, shift)))}, i FROM events WHERE i < 60 OR i > 290 ORDER BY i`,
    );
  });

  test("JoinExternal repeats rows in the side table's order, and matches missing keys", async () => {
    const table = await writeSide();
    await check(
      branch(["i", "k"], joinExternal({ table, on: "k" })),
      `, side AS (FROM ${parquet(table)}) SELECT i, events.k, v, l, n ${JOINED} ORDER BY i, n`,
    );
  });

  test("an inner JoinExternal drops side rows that are alike", async () => {
    const table = await writeSide();
    await check(
      {
        before: [joinExternal({ table, on: "k", how: "inner", columnsExt: ["k", "v", "l"], dropDuplicatesExt: true })],
        ...branch(["i", "v", "l"]),
      },
      `, side AS (SELECT k, v, l, min(n) n FROM ${parquet(table)} GROUP BY ALL) SELECT i, v, l ${JOINED} WHERE n IS NOT NULL ORDER BY i, n`,
    );
  });

  test("JoinGroupby skips missing values, and counts a missing key", () => {
    const stats = (name, keys) => {
      const of = (call) => `${call} OVER (PARTITION BY ${keys})`;
      return `${of("count(*)")} ${name}_count, coalesce(${of("sum(x)")}, 0) ${name}_x_sum, ${of("stddev_samp(x)")} ${name}_x_std, ${of("max(x)")} ${name}_x_max,
        ${of("sum(i)")}::BIGINT ${name}_i_sum, ${of("stddev_samp(i)")} ${name}_i_std, ${of("max(i)")} ${name}_i_max`;
    };
    return check(
      branch(["k", ["k", "s"]], joinGroupby({ contCols: ["x", "i"], stats: ["count", "sum", "std", "max"] })),
      `SELECT ${stats("k", "k")}, ${stats("k_s", "k, s")} FROM events ORDER BY i`,
    );
  });

  test("TargetEncoding leaves out each row's fold, and folds do not depend on how rows are split", async () => {
    tune(tuning);
    const events = await writeEvents(workspace()("events.parquet"), 3, 400);
    const encoding = targetEncoding({ target: "x", pSmooth: 2, dropFolds: false });
    const { rows, out, report } = await runWorkflow(
      { branches: [{ columns: ["k"], ops: [encoding] }, { columns: ["i", "k", "x"] }] },
      events,
    );
    const others = (call) =>
      `(SELECT ${call} FROM events b WHERE b.k IS NOT DISTINCT FROM a.k AND b.__fold__ <> a.__fold__)`;
    await expectRows(
      rows,
      out,
      `SELECT (coalesce(${others("sum(x)")}, 0) + 2 * avg(x) OVER ()) / (${others("count(x)")} + 2) AS TE_k_x, __fold__, i, k, x FROM events a ORDER BY i`,
    );
    expect(report.targetEncoding).toEqual({ rule: "out of fold", outOfFoldRows: 400, allFoldsRows: 0 });
    expect(rows.map((row) => row.__fold__)).toEqual(rows.map(({ i }) => foldOf(i, 42n, 3n)));
  });
});

/** SplitMix64's output number `position`, from a mixed seed, scaled to the folds. */
function foldOf(position, seed, kfold) {
  const wrap = (word) => BigInt.asUintN(64, word);
  const mix = (start) => {
    const first = wrap((start ^ (start >> 30n)) * 0xbf58476d1ce4e5b9n);
    const second = wrap((first ^ (first >> 27n)) * 0x94d049bb133111ebn);
    return second ^ (second >> 31n);
  };
  return Number(((mix(wrap(mix(seed) + (position + 1n) * 0x9e3779b97f4a7c15n)) >> 32n) * kfold) >> 32n);
}
