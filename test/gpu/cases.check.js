// Fits and applies each workflow of a list on the CPU and on the GPU, and compares the files that they write.
import { deepStrictEqual, ok } from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Dataset, Workflow } from "millrace";

const [folder, listing] = process.argv.slice(2);
const cases = JSON.parse(readFileSync(listing, "utf8"));
const written = (name, device) => join(folder, device, name);

for (const device of ["cpu", "gpu"]) {
  for (const { name, spec, fit, apply } of cases) {
    const workflow = new Workflow(spec, { device, allowSoftwareGpu: true, threads: 1 });
    await workflow.fit(await Dataset.open(fit));
    const report = await workflow.transform(await Dataset.open(apply)).toParquet(written(name, device));
    ok(report.device.kind === device, name);
    await workflow.dispose();
  }
}

const bytesOf = (name, device) => readFileSync(join(written(name, device), "part-00000.parquet"));
const differing = cases.map(({ name }) => name).filter((name) => !bytesOf(name, "gpu").equals(bytesOf(name, "cpu")));
deepStrictEqual(differing, []);
console.log(`${cases.length} workflows agree`);
