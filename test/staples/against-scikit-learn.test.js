import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { literal, parquet, readRows, writeQuery } from "../support/duckdb.js";
import { hasPublicData, publicData, repository, workspace } from "../support/files.js";
import { runWorkflow, SPILL_EVERYTHING, tune } from "../support/jobs.js";
import { expectClose, hasPython, reference, uniform } from "./support.js";

const plugins = [join(repository, "examples/plugin/yeo-johnson.js")];
const OF_NUMBERS = {
  robust: { op: "NormalizeRobust" },
  mode: { op: "FillMode" },
  clip: { op: "Clip", quantiles: [0.013, 0.9] },
  uniform: { op: "QuantileTransform" },
  normal: { op: "QuantileTransform", quantiles: 100, output: "normal" },
};
const OF_CATEGORIES = { oneHot: { op: "OneHot" }, label: { op: "LabelEncode" }, mode: { op: "FillMode" } };

const branchesOf = (columns, operators) =>
  Object.entries(operators).map(([name, op]) => ({ columns, ops: [op, { op: "Rename", postfix: `:${name}` }] }));

/** Checks every operator against scikit-learn, and every other split of the work and each live row against that. */
async function check({ fit, apply, numbers, categories, skewed, splitTuning }) {
  const spec = {
    branches: [
      ...branchesOf(numbers, OF_NUMBERS),
      ...branchesOf(categories, OF_CATEGORIES),
      ...branchesOf(skewed, { power: { op: "YeoJohnson" } }),
    ],
  };
  const expected = await reference("columns", fit, apply, numbers, categories);
  const { rows, workflow } = await runWorkflow(spec, fit, apply, { plugins, threads: 1 });
  for (const { name: output, properties } of workflow.outputSchema) {
    const [name, kind] = output.split(":");
    const found = rows.map((row) => row[output]);
    const wanted = expected[name];
    if (kind === "oneHot") {
      expect(properties.categories.toSorted()).toEqual(wanted.categories);
      const places = properties.categories.map((category) => wanted.categories.indexOf(category));
      expect(found).toEqual(wanted.oneHot.map((flags) => places.map((place) => flags[place])));
    } else if (kind === "mode" && categories.includes(name)) expect(found).toEqual(wanted.mode);
    else expectClose(found, wanted[kind], kind === "power" ? 2e-4 : 1e-9, output);
  }

  await workflow.prepare();
  const asNumbers = (row) =>
    JSON.parse(JSON.stringify(row, (_, value) => (typeof value === "bigint" ? Number(value) : value)));
  const live = (await readRows(apply)).slice(0, 50).map((row) => workflow.transformRow(row));
  expect(asNumbers(live)).toEqual(asNumbers(rows.slice(0, 50)));

  tune(splitTuning);
  expect((await runWorkflow(spec, fit, apply, { plugins, threads: 2 })).rows).toEqual(rows);
}

describe.runIf(hasPython)("operators give scikit-learn's results", () => {
  const seeded = (seed, rows, spread) => `SELECT
    CASE WHEN i % 9 > 0 THEN exp(4 * ${uniform("i", seed)}) * ${spread} - 5 END AS skewed,
    CASE WHEN i % 13 > 0 THEN floor(${uniform("i", seed + 1)} ^ 3 * 7 * ${spread})::INT END AS ties,
    (i % 4 * ${spread})::BIGINT AS even,
    (CASE WHEN i % 5 > 0 THEN 2.5 + (i % 3 - 1) * (${spread} - 1) END)::DOUBLE AS constant,
    CASE WHEN i % 7 > 0 THEN chr(97 + floor(${uniform("i", seed + 2)} ^ 2 * 9 * ${spread})::INT) END AS letter,
    ['z', 'é', NULL, ''][1 + i % 4] AS level
    FROM range(${rows}) t(i)`;

  test.each([1200, 40])("on %i seeded rows with ties, nulls and a constant column", async (rows) => {
    const at = workspace();
    const fit = await writeQuery(at("fit.parquet"), seeded(1, rows, 1));
    const later = `FROM (FROM ${parquet(fit)} LIMIT 100) UNION ALL ${seeded(5, 100, 2)}`;
    await check({
      fit,
      apply: await writeQuery(at("apply.parquet"), later),
      numbers: ["skewed", "ties", "even", "constant"],
      categories: ["letter", "level"],
      skewed: ["skewed", "ties"],
      splitTuning: { ...SPILL_EVERYTHING, taskRows: Math.ceil(rows / 3) },
    });
  });

  test.runIf(hasPublicData)("on Adult", async () => {
    const at = workspace();
    const fit = await writeQuery(
      at("adult.parquet"),
      `SELECT age::INT AS age, fnlwgt::BIGINT AS weight, "capital-gain"::INT AS gain, "hours-per-week"::INT AS hours,
         nullif(trim(workclass), '?') AS work, nullif(trim("native-country"), '?') AS country, trim(Salary) AS salary
       FROM read_csv(${literal(publicData("adult/adult.data"))}, all_varchar = true)`,
    );
    await check({
      fit,
      apply: await writeQuery(at("apply.parquet"), `FROM ${parquet(fit)} LIMIT 1000`),
      numbers: ["age", "weight", "gain", "hours"],
      categories: ["work", "country", "salary"],
      skewed: ["age"],
      splitTuning: { taskRows: 12_000, tableBytes: 100_000 },
    });
  });
});
