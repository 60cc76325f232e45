import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { literal, parquet, query } from "../support/duckdb.js";
import { repository, workspace } from "../support/files.js";

/** Runs an example on the data that it generates, then a query of that `input` and its `features`. */
async function runExample(name, input, sql) {
  const at = workspace();
  const env = { ...process.env, EXAMPLE_DIR: at() };
  await promisify(execFile)(process.execPath, [join(repository, "examples", name, "run.js")], { env });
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
