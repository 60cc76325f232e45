import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { hasBrowser, openPage } from "../support/browser.js";
import { loadCase } from "../support/cases.js";
import { cli } from "../support/cli.js";
import { parquet, query, writeQuery } from "../support/duckdb.js";
import { workspace } from "../support/files.js";
import { fitted, normal, save, uniform } from "./support.js";

async function open(file) {
  const { page, errors } = await openPage();
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(pathToFileURL(file).href);
  expect([errors, requests.length, await page.locator("script, img").count()]).toEqual([[], 1, 0]);
  return page;
}

/** Runs in the page, and lists whatever would be hard to read. */
function faultsOfLayout() {
  const { scrollWidth, clientWidth } = document.documentElement;
  const faults = scrollWidth > clientWidth ? ["the page scrolls sideways"] : [];
  for (const svg of document.querySelectorAll("svg")) {
    if (!svg.checkVisibility()) continue;
    const name = svg.closest("article")?.querySelector("h3").textContent ?? "the graph";
    const texts = [...svg.querySelectorAll("text")].map((text) => [text, text.getBoundingClientRect()]);
    if (/NaN|Infinity/.test(svg.outerHTML) || texts.length < 2) faults.push(`${name} is not drawn`);
    for (const [at, [text, a]] of texts.entries()) {
      const frame = (text.parentNode.querySelector(":scope > rect") ?? svg).getBoundingClientRect();
      const pixels = Number.parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a;
      if (a.left < frame.left - 1 || a.right > Math.min(frame.right + 1, clientWidth))
        faults.push(`${name}: ${text.textContent} is cut`);
      if (pixels < 10) faults.push(`${name}: ${text.textContent} is small`);
      for (const [other, b] of texts.slice(0, at))
        if (a.left < b.right && b.left < a.right && a.top < b.bottom - 1 && b.top < a.bottom - 1)
          faults.push(`${name}: ${text.textContent} is over ${other.textContent}`);
    }
  }
  return faults;
}

async function expectReadable(page) {
  for (const width of [1280, 390]) {
    await page.setViewportSize({ width, height: 900 });
    expect(await page.evaluate(faultsOfLayout)).toEqual([]);
  }
}

const cardOf = (page, name) => page.locator("article", { has: page.getByRole("heading", { name, exact: true }) });
const numberIn = (text) => Number(text.replace(/[,%≈]/g, ""));

test.skipIf(!hasBrowser)(
  "the page's numbers are DuckDB's, and its charts can be read whatever the numbers are",
  async () => {
    const columns = {
      clicks: `if(i % 7 = 0, NULL, floor(exp(3 + 2.5 * ${normal(1)})))::BIGINT`,
      balance: `round(sinh(4 * ${normal(2)}), 2)`,
      stamp: `(1700000000000 + 86400000 * ${uniform(3)})::BIGINT`,
      tiny: `1e-9 * ${normal(4)}`,
      rating: `(floor(10 * ${uniform(5)}) / 2 + 0.5)::DOUBLE`,
      rare: `if(${uniform(6)} < 0.97, 0, i % 20)`,
      constant: "0.1::DOUBLE",
      vast: `sign(${normal(7)}) * 10 ** (600 * ${uniform(7)} - 300)`,
    };
    const rows = (
      from,
      to,
    ) => `SELECT ${Object.entries(columns).map(([name, sql]) => `${sql} AS ${name}`)}, (i / 10)::FLOAT AS single,
    if(i % 50 = 0, 'inf'::DOUBLE, i) AS endless, nullif('job ' || floor(9 * ${uniform(8)} ** 2), 'job 3.0') AS job FROM range(${from}, ${to}) t(i)`;
    const { at, report } = await fitted({ branches: [{ columns: ["*"] }] }, rows(0, 3000));
    const files = [at("train.parquet"), await writeQuery(at("new.parquet"), rows(3000, 4999))];
    expect(await report(files[1], "--out", at("report.html"))).toMatchObject({ status: 0 });
    const page = await open(at("report.html"));
    await expectReadable(page);

    for (const name of Object.keys(columns)) {
      const card = cardOf(page, name);
      const bars = await card.locator('[aria-label="histogram"] rect').allTextContents();
      const nulls = (await card.locator("dl div", { hasText: "null" }).locator("dd").textContent()).split(" → ");
      for (const [side, [series, style]] of [
        ["Baseline", "in-baseline"],
        ["New data", "in-new"],
      ].entries()) {
        const values = (await query(`SELECT ${name}::DOUBLE AS x FROM ${parquet(files[side])} ORDER BY x`)).map(
          ({ x }) => x,
        );
        const present = values.filter((x) => x !== null);
        const percentOf = (test) => (100 * present.filter(test).length) / present.length;
        const [min, , median, , max] = await card.locator(`.quantiles .${style}`).allTextContents();
        expect([numberIn(min), numberIn(max)], name).toEqual([present[0], present.at(-1)]);
        expect(Math.abs(numberIn(nulls[side]) - 100 * (1 - present.length / values.length))).toBeLessThan(0.051);
        if (median.startsWith("≈"))
          expect(Math.abs(percentOf((x) => x <= numberIn(median)) - 50), name).toBeLessThan(2);
        else expect(numberIn(median), name).toBe(present[Math.ceil(present.length / 2) - 1]);

        let covered = 0;
        for (const bar of bars.filter((title) => title.startsWith(series))) {
          const [, from, under, to = from, share] = bar.match(/, (\S+)(?: to (under )?(\S+))?: [<>]?(\S+)$/);
          const expected = percentOf((x) => x >= numberIn(from) && (under ? x < numberIn(to) : x <= numberIn(to)));
          expect(Math.abs(numberIn(share) - expected), `${name}, ${bar}`).toBeLessThan(0.101);
          covered += expected;
        }
        expect(covered, name).toBeCloseTo(100, 6);
      }
    }
    const captions = ["clicks", "rare", "stamp"].map((name) => cardOf(page, name).locator("figcaption").textContent());
    expect(await Promise.all(captions)).toEqual([
      expect.stringContaining("log scale for values"),
      "Distribution, log scale for shares",
      "Distribution",
    ]);
    expect(await cardOf(page, "single").locator(".quantiles tr").last().locator("td").allTextContents()).toEqual([
      "299.9",
      "499.8",
    ]);
    const jobs = await query(`SELECT job, printf('%.1f%%', count(*) / 30) AS share FROM ${parquet(files[0])}
    WHERE job IS NOT NULL GROUP BY job ORDER BY count(*) DESC LIMIT 3`);
    const shown = await cardOf(page, "job").locator("td:first-child, .in-baseline").allTextContents();
    expect(shown.slice(0, 6)).toEqual(jobs.flatMap(Object.values));
  },
);

test.skipIf(!hasBrowser)(
  "the page of the Criteo job can be read on a phone, with a branch for each column too",
  async () => {
    const { spec, fit } = loadCase("pipeline-criteo");
    const at = workspace();
    const names = (await query(`DESCRIBE SELECT * FROM ${parquet([fit].flat()[0])}`)).map(
      (column) => column.column_name,
    );
    const branches = names.map((name) => ({
      columns: [name],
      ops: [{ op: name.startsWith("C") ? "Categorify" : "Normalize" }],
    }));
    await save({ ...spec, branches }, fit, at("saved"));
    await cli(["report", "--workflow", at("saved"), "--out", at("report.html")]);
    const page = await open(at("report.html"));
    await expectReadable(page);
    const words = (await page.locator(".graph svg:visible text").allTextContents()).flatMap((line) =>
      line.split(/,? |,/),
    );
    expect(names).toHaveLength(40);
    expect(words).toEqual(expect.arrayContaining([...names, "Categorify", "Normalize"]));
  },
);

test.skipIf(!hasBrowser)("the page shows names and values as text", async () => {
  const name = "</text></title><img src=x>";
  const value = '"><script>document.title=1</script>';
  const text = `if(i % 3 = 0, 'plain', '${value}')`;
  const { at, report } = await fitted(
    { branches: [{ columns: [name], ops: [{ op: "Categorify" }] }, { columns: ["note"] }] },
    `SELECT ${text} AS "${name}", ${text} AS note FROM range(300) t(i)`,
  );
  expect((await report("--out", at("report.html"))).status).toBe(0);
  const page = await open(at("report.html"));
  const rows = [`${value}66.7%`, "plain33.3%"];
  expect(await page.locator("h3").allTextContents()).toEqual([name, "note"]);
  expect(await page.locator(".values tr").allTextContents()).toEqual([...rows, ...rows]);
  expect(await page.locator(".graph text").allTextContents()).toContain(name);
  expect(await page.locator('[aria-label^="coverage"] circle').allTextContents()).toEqual([
    "Top 1: 66.7%",
    "Top 2: 100.0%",
  ]);
});
