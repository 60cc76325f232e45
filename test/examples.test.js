import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { cli } from "./support/cli.js";
import { literal, parquet, query } from "./support/duckdb.js";
import { repository, workspace } from "./support/files.js";
import { canRun, python, required } from "./support/programs.js";

const examples = join(repository, "examples");
const run = promisify(execFile);

test("every example is run, here or beside the tests of its operators", () => {
  const programs = readdirSync(examples, { recursive: true }).filter((path) => /\/.*\.(js|py)$/.test(path));
  expect(programs.sort()).toEqual([
    "adult/run.js",
    "adult/train.py",
    "criteo/preprocess.py",
    "criteo/run.js",
    "fraud/run.js",
    "graph/run.js",
    "hapmap/run.js",
    "movielens/run.js",
    "plugin/operators.js",
    "plugin/yeo-johnson.js",
    "sessions/run.js",
    "training/read.py",
    "training/train.js",
    "tutorial/make-orders.js",
  ]);
});

test("the example that npm start runs", async () => {
  const at = workspace();
  const { stdout } = await run(process.execPath, [join(examples, "criteo/run.js")], { cwd: at() });
  expect(stdout).toContain("Transformed 100000 rows");
  expect(existsSync(at(".cache/criteo/features/_SUCCESS"))).toBe(true);
});

test("the commands of the Criteo example", async () => {
  const at = workspace();
  symlinkSync(examples, at("examples"));
  let printed = "";
  for (const [, line] of readFileSync(join(examples, "criteo/README.md"), "utf8").matchAll(/^npx millrace (.*)$/gm)) {
    const result = await cli(line.replace(/100000+/, "2000").split(" "), { cwd: at() });
    expect(result, line).toMatchObject({ status: 0 });
    printed += result.stdout;
  }
  expect(printed).toContain("fitted on 2,000 rows of 1 file, with 26 tables");
});

test("the fraud example's live row equals batch, and its command gives the same features", async () => {
  const at = workspace();
  symlinkSync(examples, at("examples"));
  const { stdout } = await run(process.execPath, [join(examples, "fraud/run.js")], { cwd: at() });
  expect(stdout).toContain("The live row equals the batch row.");
  const [, line] = /^npx millrace (.*?)\n```/ms.exec(readFileSync(join(examples, "fraud/README.md"), "utf8"));
  const words = line.match(/"[^"]*"|[^\s\\]+/g).map((word) => word.replaceAll('"', ""));
  expect(await cli(words, { cwd: at() })).toMatchObject({ status: 0 });
  const [program, command] = ["features", "by-command"].map((name) => parquet(at(".cache/fraud", name, "valid")));
  expect(await query(`FROM ${command}`)).toEqual(await query(`FROM ${program}`));
});

test("the training example's loss falls", async () => {
  const { stdout } = await run(process.execPath, [join(examples, "training/train.js")]);
  const epochs = [...stdout.matchAll(/training loss ([\d.]+), validation loss ([\d.]+)/g)];
  expect(epochs).toHaveLength(3);
  expect(Number(epochs[2][1])).toBeLessThan(Number(epochs[0][1]));
  // Guessing scores ln 2, or 0.69.
  expect(Number(epochs[2][2])).toBeLessThan(0.55);
});

test.skipIf(!canRun(python))("the Python example reads a folder and a stream", async () => {
  const at = workspace();
  const env = {
    ...process.env,
    NODE: process.execPath,
    MILLRACE: join(repository, "bin/millrace.js"),
    PYTHON: required(python, "Python", "install-python.sh"),
    READ: join(examples, "training/read.py"),
  };
  const script = `set -eo pipefail
    printf 'user,price\\nada,1.5\\nbob,\\nada,2\\n' > clicks.csv
    echo 'branches: [{ columns: [user], ops: [{ op: Categorify }] }, { columns: [price] }]' > spec.yaml
    "$NODE" "$MILLRACE" run clicks.csv --workflow spec.yaml --out features --save saved
    "$PYTHON" "$READ" features
    "$NODE" "$MILLRACE" transform clicks.csv --workflow saved --shuffle 7 --out - | "$PYTHON" "$READ" -`;
  const { stdout } = await run("bash", ["-c", script], { cwd: at(), env });
  const expected = { rows: 3, embedding_sizes: { user: { cardinality: 5, dimension: 16 } } };
  expect(
    stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toEqual([expected, expected]);
});

/** Runs an example on the data that it generates, then a query of that `input` and its `features`. */
async function runExample(name, input, sql) {
  const at = workspace();
  const env = { ...process.env, EXAMPLE_DIR: at() };
  await run(process.execPath, [join(examples, name, "run.js")], { env });
  return query(
    `WITH input AS (FROM read_csv(${literal(at(input))})), features AS (FROM ${parquet(at("features"))}) ${sql}`,
  );
}

test("the MovieLens example labels every rating and encodes its genres", async () => {
  const sql = `SELECT count(*) FILTER (liked = (rating >= 3.5)::INTEGER AND list_min(genres) >= 3 AND TE_genres_rating BETWEEN 0.5 AND 5) AS good
    FROM features POSITIONAL JOIN (SELECT rating FROM input)`;
  expect(await runExample("movielens", "ratings.csv", sql)).toEqual([{ good: 20000n }]);
});

test("the sessions example gives a row for each session of two clicks or more", async () => {
  const sql = `SELECT bool_and(coalesce(item_count = n AND len(item_list) = least(n, 20) AND time_first = start, false)) AS good
    FROM features FULL JOIN (SELECT session, count(*) n, min(time) AS start FROM input GROUP BY ALL HAVING n >= 2) USING (session)`;
  expect(await runExample("sessions", "clicks.csv", sql)).toEqual([{ good: true }]);
});

test("the graph example sorts edges by ids that both ends share", async () => {
  const sql = `, ids AS (SELECT node, 2 + row_number() OVER (ORDER BY count(*) DESC, node) id FROM (SELECT unnest([source, target]) node FROM input) GROUP BY node)
    SELECT count(*) FILTER (source = a AND target = b) AS good FROM features POSITIONAL JOIN
      (SELECT s.id a, t.id b FROM input JOIN ids s ON s.node = source JOIN ids t ON t.node = target ORDER BY a, b)`;
  expect(await runExample("graph", "edges.csv", sql)).toEqual([{ good: 20000n }]);
});
