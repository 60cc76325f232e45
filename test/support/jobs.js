import { Dataset, Workflow } from "millrace";
import { onTestFinished, vi } from "vitest";
import { readRows } from "./duckdb.js";
import { workspace } from "./files.js";

/** Sends small data down the paths of large data. Workflows made after it take it up. */
export function tune(tuning) {
  vi.stubEnv("MILLRACE_TUNING", JSON.stringify(tuning));
  onTestFinished(() => vi.unstubAllEnvs());
}

/** Spills every table, splits rows among many tasks, and merges in several levels. */
export const SPILL_EVERYTHING = { tableBytes: 2048, taskRows: 97, fanIn: 3 };

/** Fits, saves, loads and transforms, as users do. `rows` are the output as DuckDB reads it. */
export async function runWorkflow(spec, fitOn, applyTo = fitOn, options = {}) {
  const at = workspace();
  const fitted = new Workflow(spec, options);
  const fitReport = await fitted.fit(await Dataset.open(fitOn));
  await fitted.save(at("workflow"));
  await fitted.dispose();
  const workflow = await Workflow.load(at("workflow"), options);
  const report = await workflow.transform(await Dataset.open(applyTo)).toParquet(at("out"));
  return { workflow, fitReport, report, saved: at("workflow"), out: at("out"), rows: await readRows(at("out")) };
}
