import { execFileSync } from "node:child_process";
import { build } from "esbuild";
import { Dataset, Workflow } from "millrace";
import { expect, test } from "vitest";
import { hasBrowser, openPage } from "../support/browser.js";
import { repository, workspace } from "../support/files.js";
import { disposed, savedFiles } from "./helpers.js";

const ROW = { url: "https://Shop.example/a", ts: 1_711_846_800 };
const EXPECTED = { url: "shop.example", ts: "2024-03-31 03:00:00" };
const deriving = (column, expr) => ({ columns: [column], ops: [{ op: "Derive", expr }] });

async function fitted() {
  const workflow = Workflow.fromSpec({
    branches: [
      deriving("url", "regexp_extract(lower(x), '//([^/]+)', 1)"),
      deriving("ts", "strftime(to_timestamp(x) AT TIME ZONE 'Europe/Berlin', '%c')"),
    ],
  });
  await disposed(workflow).fit(Dataset.fromRows([ROW]));
  return workflow;
}

test("patterns and zones give a live row what they give a batch", async () => {
  const workflow = await fitted();
  await workflow.prepare();
  expect(workflow.transformRow(ROW)).toEqual(EXPECTED);
  expect(await workflow.transform(Dataset.fromRows([ROW, ROW])).head()).toEqual([EXPECTED, EXPECTED]);
});

test("and the same in a Node application that is bundled, and shipped without its packages", async () => {
  const at = workspace();
  await (await fitted()).save(at("saved"));
  const contents = `import { readFileSync } from "node:fs";
    import { Workflow } from "millrace/runtime";
    Workflow.load({ "workflow.json": readFileSync("saved/workflow.json") }).then(async (workflow) => {
      await workflow.prepare();
      console.log(JSON.stringify(workflow.transformRow(${JSON.stringify(ROW)})));
    });`;
  await build({ stdin: { contents, resolveDir: repository }, bundle: true, platform: "node", outfile: at("app.cjs") });
  expect(JSON.parse(execFileSync(process.execPath, ["app.cjs"], { cwd: at() }))).toEqual(EXPECTED);
});

test.skipIf(!hasBrowser)("and the same in Chromium", async () => {
  const saved = workspace()("saved");
  await (await fitted()).save(saved);
  const stdin = { contents: 'export * from "millrace/runtime"', resolveDir: repository };
  const { outputFiles } = await build({ stdin, bundle: true, globalName: "runtime", write: false });
  const files = savedFiles(saved);
  const { page } = await openPage();
  await page.route("**/*", (route) => {
    const body = files[new URL(route.request().url()).pathname.slice(1)];
    return route.fulfill(body ? { body } : { contentType: "text/html", body: "<title>Expressions</title>" });
  });
  await page.goto("http://localhost/");
  await page.addScriptTag({ content: outputFiles[0].text });
  const served = await page.evaluate(async (row) => {
    const workflow = await globalThis.runtime.Workflow.load("/");
    await workflow.prepare();
    return workflow.transformRow(row);
  }, ROW);
  expect(served).toEqual(EXPECTED);
});
