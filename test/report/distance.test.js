import { expect, test } from "vitest";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { checkOf, fitted, normal, uniform } from "./support.js";

const both = (name, [a, b]) =>
  `(SELECT ${name} AS x, 0 AS side FROM ${parquet(a)} UNION ALL SELECT ${name}, 1 FROM ${parquet(b)}) WHERE x IS NOT NULL`;

/** Each value's share in the first file, less its share in the second. */
const differences = (name, files) => `SELECT x, a / sum(a) OVER () - b / sum(b) OVER () AS difference
  FROM (SELECT x, count_if(side = 0) AS a, count_if(side = 1) AS b FROM ${both(name, files)} GROUP BY x)`;

const kolmogorovSmirnov = async (name, files) =>
  (
    await query(
      `SELECT max(abs(below)) AS d FROM (SELECT sum(difference) OVER (ORDER BY x) AS below FROM (${differences(name, files)}))`,
    )
  )[0].d;

const totalVariation = async (name, files) =>
  (await query(`SELECT sum(abs(difference)) / 2 AS d FROM (${differences(name, files)})`))[0].d;

const select = (columns, from, to) =>
  `SELECT ${Object.entries(columns).map(([name, sql]) => `${sql} AS ${name}`)} FROM range(${from}, ${to}) t(i)`;

test("finds a change of shape or of shares that leaves the mean and the vocabulary as they were", async () => {
  const before = {
    split: normal(1),
    narrow: `1.7e9 + 1000 * ${normal(2)}`,
    stars: `1 + floor(5 * ${uniform(3)})::INTEGER`,
    tail: `if(i % 9 = 0, NULL, floor(exp(2 + 2 * ${normal(4)})))`,
    city: `'c' || floor(10 * ${uniform(5)})`,
    shop: `'s' || floor(400 * ${uniform(6)})`,
    hashed: `'h' || floor(10 * ${uniform(7)})`,
  };
  const after = {
    ...before,
    split: `if(i % 2 = 0, 1, -1) + 0.1 * ${normal(1)}`,
    narrow: `1.7e9 + 3000 * ${normal(2)}`,
    stars: "if(i % 2 = 0, 1, 5)",
    city: `'c' || floor(10 * ${uniform(5)} ** 2)`,
    shop: `'s' || 2 * floor(200 * ${uniform(6)})`,
    hashed: `'h' || floor(10 * ${uniform(7)} ** 3)`,
  };
  const branches = [
    { columns: ["split", "narrow", "tail"], ops: [{ op: "Normalize" }] },
    { columns: ["city", "shop"], ops: [{ op: "Categorify" }] },
    { columns: ["hashed"], ops: [{ op: "HashBucket", numBuckets: 4 }] },
    { columns: ["stars"] },
  ];
  const { at, report } = await fitted({ branches }, select(before, 0, 10_000));
  const files = [at("train.parquet"), await writeQuery(at("new.parquet"), select(after, 10_000, 20_000))];
  const result = await report(files[1], "--json", "--fail-on-drift");
  const distanceOf = (name) => checkOf(result, name, "distance").found;

  expect(result.status).toBe(1);
  const drifted = JSON.parse(result.stdout).checks.filter((check) => check.drifted);
  expect(drifted.map(({ column, measure }) => `${column} ${measure}`)).toEqual(
    ["split", "narrow", "stars", "hashed", "city", "shop"].map((name) => `${name} distance`),
  );
  for (const name of ["city", "shop", "hashed"])
    expect(distanceOf(name)).toBeCloseTo(await totalVariation(name, files), 10);
  expect(distanceOf("stars")).toBeCloseTo(await kolmogorovSmirnov("stars", files), 10);
  for (const name of ["split", "narrow", "tail"]) {
    const shortfall = (await kolmogorovSmirnov(name, files)) - distanceOf(name);
    expect(shortfall).toBeGreaterThan(-1e-10);
    expect(shortfall).toBeLessThan(0.02);
  }
  expect(await report(files[1], "--fail-on-drift", "--max-distance", "0.6")).toMatchObject({ status: 0 });
});

const NUMBERS = [
  (seed) => normal(seed),
  (seed) => `if(${uniform(`${seed} null`)} < 0.4, NULL, floor(exp(1.5 * ${normal(seed)})))`,
  (seed) => `(${uniform(seed)} < 0.3)::INTEGER`,
];
const CATEGORIES = [
  ...[2, 30, 300, 5000].map((count) => (seed) => `'v' || floor(${count} * ${uniform(seed)})`),
  (seed) => `if(${uniform(`${seed} null`)} < 0.2, NULL, 'v' || floor(1 / ${uniform(seed)} ** 2))`,
];
const USES = [
  [NUMBERS, [{ op: "Normalize" }]],
  [CATEGORIES, [{ op: "Categorify" }]],
  [CATEGORIES.slice(1, 3), [{ op: "Categorify", freqThreshold: 3 }]],
  [CATEGORIES, [{ op: "HashBucket", numBuckets: 4 }]],
];

test.each([
  [200, 60],
  [150, 3000],
  [4000, 100],
  [1200, 3000],
])("two samples of %i and %i rows of the same data do not drift, in any of 120 columns", async (first, second) => {
  const columns = USES.flatMap(([kinds], use) =>
    kinds.flatMap((kind, at) =>
      Array.from({ length: 8 }, (_, copy) => [`u${use}_${at}_${copy}`, kind(`${use} ${at} ${copy}`)]),
    ),
  );
  const sql = Object.fromEntries(columns);
  const { at, report } = await fitted(
    { branches: USES.map(([, ops], use) => ({ columns: [`u${use}_*`], ops })) },
    select(sql, 0, first),
  );
  const { stdout } = await report(await writeQuery(at("new.parquet"), select(sql, first, first + second)), "--json");
  const { checks } = JSON.parse(stdout);
  expect(checks.filter(({ measure, found }) => measure === "distance" && found !== null).length).toBeGreaterThan(100);
  expect(checks.filter(({ drifted }) => drifted)).toEqual([]);
});
