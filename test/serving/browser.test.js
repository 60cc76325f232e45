import { once } from "node:events";
import { createServer } from "node:http";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { hasBrowser, openPage } from "../support/browser.js";
import { loadCase } from "../support/cases.js";
import { readRows } from "../support/duckdb.js";
import { repository } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";
import { plain, savedFiles } from "./helpers.js";

async function host(files) {
  const server = createServer(({ url }, response) => {
    const body = files[url.slice(1).replace(/\?.*/, "")];
    response.writeHead(body === undefined ? 404 : 200, {
      "content-type": url.endsWith(".js") ? "text/javascript" : "text/html",
    });
    response.end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}/`;
}

test.skipIf(!hasBrowser)("Chromium serves a saved workflow exactly as batch transforms it", async () => {
  const { spec, fit, apply } = loadCase("pipeline-criteo");
  const { rows, saved, workflow } = await runWorkflow(spec, fit, apply, { threads: 1 });
  // For this platform, esbuild fails on any import of a Node module.
  const { outputFiles } = await build({
    stdin: { contents: 'export * from "millrace/runtime"', resolveDir: repository },
    bundle: true,
    platform: "browser",
    format: "iife",
    globalName: "millrace",
    write: false,
  });
  const files = Object.entries(savedFiles(saved));
  const origin = await host({
    "": '<link rel="icon" href="data:,"><script src="runtime.js"></script>',
    "runtime.js": outputFiles[0].text,
    ...Object.fromEntries(files.map(([path, bytes]) => [`model/${path}`, bytes])),
    ...Object.fromEntries(
      files.map(([path, bytes]) => [`cut/${path}`, path.endsWith(".json") ? bytes : bytes.subarray(1)]),
    ),
  });
  const { page, errors } = await openPage();
  await page.goto(origin);
  const served = await page.evaluate(
    async (given) => {
      const { Workflow } = globalThis.millrace;
      const model = await Workflow.load("model/?signature=1");
      await model.prepare();
      return {
        rows: given.map((row) => model.transformRow(row)),
        value: model.inverse("C1", 3),
        damage: await (await Workflow.load("cut")).prepare().catch((error) => error.message),
      };
    },
    plain(await readRows(apply)).slice(0, 60),
  );
  expect(errors).toEqual([]);
  expect(served.rows).toEqual(plain(rows).slice(0, 60));
  expect(served.value).toBe((await workflow.vocabulary("C1")).values[0]);
  expect(served.damage).toMatch(/does not match its checksum/);
});
