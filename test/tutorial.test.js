// docs/tutorial.md, run from the page's own text. test/python/wheel.test.js runs its Python part.
import { expect, onTestFinished, test, vi } from "vitest";
import { startCli } from "./support/cli.js";
import { literal, query } from "./support/duckdb.js";
import { codeBlocks, followTutorial, makeOrders, project } from "./support/manual.js";

/** The features of the page's new order, and the accuracy of always guessing the commoner label, by DuckDB. */
const reference = (path) => `
  WITH orders AS (FROM read_csv(${literal(path)}, nullstr = ['', '?'], types = { returned: 'BOOLEAN' })),
  train AS (SELECT *, ln(1 + coalesce(price, median(price) OVER ())) AS log_price, coalesce(age, median(age) OVER ()) AS years
    FROM orders WHERE day < '2024-10-01')
  SELECT (ln(26) - avg(log_price)) / stddev(log_price) AS price, (median(age) - avg(years)) / stddev(years) AS age,
    (sum(returned::INT) FILTER (product = 'p8') + 20 * avg(returned::INT)) / (count(*) FILTER (product = 'p8') + 20) AS rate,
    (SELECT 0.5 + abs(avg(returned::INT) - 0.5) FROM orders WHERE day >= '2024-10-01') AS guessing
  FROM train`;

test("the tutorial's commands and TypeScript print what it shows, and serve the features that DuckDB computes", async () => {
  const at = project();
  await makeOrders(at);
  await followTutorial(at, "Look at the data");
  await followTutorial(at, "In TypeScript");

  const [serve, curl, shown] = codeBlocks("docs/tutorial.md", "Serve features over HTTP").map(({ code }) =>
    code.trim(),
  );
  const server = startCli([...serve.split(" ").slice(2), "--port", "0"], { cwd: at() });
  onTestFinished(() => void server.child.kill("SIGKILL"));
  const origin = await vi.waitFor(() => server.output.stderr.match(/http:\S+/)[0], { timeout: 60_000 });
  const [, path, body] = /:8080(\S+) --json '(.*)'/.exec(curl);
  const response = await fetch(origin + path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body,
  });
  expect(await response.text()).toBe(shown);

  const [{ price, age, rate, guessing }] = await query(reference(at("orders.csv")));
  expect(JSON.parse(shown).features).toEqual([price, age, 1, 0, 0, 0, rate].map((value) => expect.closeTo(value, 5)));
  const [, accuracy] = /accuracy: ([\d.]+)/.exec(codeBlocks("docs/tutorial.md", "In TypeScript").at(-1).code);
  expect(Number(accuracy)).toBeGreaterThan(guessing + 0.1);
});
