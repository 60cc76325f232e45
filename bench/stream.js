// A stream of row objects through a fit and a transform, at the least memory limit: node bench/stream.js [--rows N]

import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { categorify, Dataset, fillMissing, logOp, normalize, select, Workflow } from "millrace";
import { figures, freshPath, measure, printMachine, printTable, verdict } from "./support/measure.js";

const LIMIT_BYTES = 256 * 2 ** 20;

const { values: flags } = parseArgs({
  options: { rows: { type: "string", default: "20000000" }, child: { type: "boolean" } },
});
const rows = Number(flags.rows);

/** As a database cursor gives them: a new object for each, from an async iterator. */
async function* clicks() {
  for (let at = 0; at < rows; at++) {
    const mixed = Math.imul(at, 0x9e3779b1) >>> 0;
    const price = at % 50 === 0 ? null : (mixed % 10_000) / 100;
    yield { user: `user-${mixed % 1_000_000}`, item: (mixed >>> 8) % 50_000, price, label: mixed >>> 31 };
  }
}

async function job() {
  const dataset = await Dataset.from(clicks());
  const workflow = new Workflow(
    [
      select("user", "item").pipe(categorify()),
      select("price").pipe(fillMissing(), logOp(), normalize()),
      select("label"),
    ],
    { memory: LIMIT_BYTES },
  );
  const fit = await workflow.fit(dataset);
  const written = await workflow.transform(dataset).toParquet(freshPath("stream-output"));
  freshPath("stream-output");
  console.log(JSON.stringify({ fitSeconds: fit.seconds, written: written.rows }));
}

if (flags.child) await job();
else {
  printMachine();
  const used = await measure([process.execPath, fileURLToPath(import.meta.url), "--child", "--rows", flags.rows]);
  const { fitSeconds, written } = JSON.parse(used.stdout);
  const met = verdict(written === rows && used.peakBytes <= LIMIT_BYTES);
  printTable(
    ["Rows", "Reading and fitting", "In all", "CPU", "Peak memory", "Within 256 MiB"],
    [[written.toLocaleString("en"), `${fitSeconds.toFixed(2)} s`, ...figures(used), met]],
  );
}
