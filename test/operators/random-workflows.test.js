// Random chains of operators, each restated as SQL from its definition, with DuckDB as the judge.
import fc from "fast-check";
import { expect, test } from "vitest";
import { query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { runWorkflow, tune } from "../support/jobs.js";

const { constant, constantFrom, integer, oneof } = fc;
const step = (op, sql) => ({ op, sql });
/** A statistic of the fit's rows only. */
const fitted = (aggregate) => `${aggregate} FILTER (fit) OVER ()`;
const [MEAN, MIN, MAX] = ["avg(x)", "min(x)", "max(x)"].map(fitted);

function categorify([maxSize, freqThreshold]) {
  const ranks = `SELECT x AS value, count(*) AS n, 2 + row_number() OVER (ORDER BY n DESC, x) AS id FROM rows WHERE fit AND x NOT NULL GROUP BY x`;
  const id = `(SELECT id FROM (${ranks}) WHERE value = rows.x AND n >= ${freqThreshold} AND id < ${maxSize || 1e9})`;
  return step({ op: "Categorify", maxSize, freqThreshold }, `CASE WHEN x IS NULL THEN 1 ELSE coalesce(${id}, 2) END`);
}

/** These round nothing, so ties and boundaries downstream are the same on both sides. */
const exactSteps = oneof(
  integer({ min: -3, max: 9 }).map((fillVal) => step({ op: "FillMissing", fillVal }, `coalesce(x, ${fillVal})`)),
  constant(step({ op: "FillMedian" }, `coalesce(x, ${fitted("median(x::DOUBLE)")})`)),
  constantFrom(-2, 1.5, 4).map((minValue) =>
    step(
      { op: "Clip", minValue, maxValue: 20 },
      `CASE WHEN x NOT NULL THEN least(greatest(x, ${minValue}::DOUBLE), 20) END`,
    ),
  ),
  constantFrom("x::DOUBLE * 2 - 1", "abs(x) % 5", "CASE WHEN x > 3 THEN x END").map((expr) =>
    step({ op: "Derive", expr }, expr),
  ),
  constant(
    step(
      { op: "Bucketize", boundaries: [-1, 2.5, 6] },
      "coalesce((x >= -1)::INT + (x >= 2.5)::INT + (x >= 6)::INT, 3)",
    ),
  ),
  constantFrom([0, 0], [7, 0], [0, 12]).map(categorify),
);
const lastSteps = constantFrom(
  step({ op: "Normalize" }, `(x - ${MEAN}) / coalesce(nullif(${fitted("stddev(x)")}, 0), 1)`),
  step(
    { op: "NormalizeMinMax" },
    `CASE WHEN ${MAX} = ${MIN} THEN 0.5 + 0 * x ELSE (x - ${MIN}) / (${MAX} - ${MIN}) END`,
  ),
  step({ op: "FillMean" }, `coalesce(x, ${MEAN})`),
  step({ op: "LogOp" }, "CASE WHEN x > -1 THEN ln(1 + x) WHEN x = -1 THEN '-inf'::DOUBLE END"),
  step({ op: "ReduceDtypeSize" }, "x"),
);

const branch = fc.record({
  type: constantFrom("TINYINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE"),
  steps: fc.tuple(fc.array(exactSteps, { maxLength: 3 }), lastSteps).map((parts) => parts.flat()),
});
const workflows = fc.record({
  seed: fc.nat(1000),
  branches: fc.array(branch, { minLength: 4, maxLength: 6 }),
  where: constantFrom("true", "id % 3 > 0", "c0 IS NULL OR c1 > 0"),
  tuning: constantFrom({}, { tableBytes: 256, taskRows: 97, fanIn: 3 }),
});

async function check({ seed, branches, where, tuning }) {
  const at = workspace();
  const random = (salt) => `(hash(i, ${seed}, ${salt}) % 1000)::INT`;
  const columns = branches.map(
    ({ type }, n) =>
      `CASE WHEN ${random(n)} > 150 THEN ${random(n + 10)} * ${random(n + 20)} // 25000 - 5 END::${type} AS c${n}`,
  );
  await query(`CREATE OR REPLACE TABLE input AS SELECT i AS id, i < 250 AS fit, ${columns} FROM range(300) t(i)`);
  const files = [
    await writeQuery(at("fit.parquet"), "FROM input WHERE fit"),
    await writeQuery(at("all.parquet"), "FROM input"),
  ];
  const spec = {
    before: [{ op: "Filter", where }],
    branches: branches.map(({ steps }, n) => ({ columns: [`c${n}`], ops: steps.map(({ op }) => op) })),
  };
  tune(tuning);
  const { rows } = await runWorkflow(spec, ...files);
  for (const [n, { steps }] of branches.entries()) {
    const sql = steps.reduce(
      (before, { sql }) => `WITH rows AS MATERIALIZED (${before}) SELECT id, fit, (${sql})::DOUBLE AS x FROM rows`,
      `SELECT id, fit, c${n}::DOUBLE AS x FROM input WHERE ${where}`,
    );
    const expected = await query(`FROM (${sql}) ORDER BY id`);
    expect(rows.map((row) => (row[`c${n}`] === null ? null : Number(row[`c${n}`])))).toEqual(
      expected.map(({ x }) => (x === null ? null : expect.closeTo(x, 5))),
    );
  }
}

test("random workflows agree with SQL", () =>
  fc.assert(fc.asyncProperty(workflows, check), {
    seed: 6,
    numRuns: Number(process.env.PROPERTY_RUNS ?? 10),
    endOnFailure: true,
  }));
