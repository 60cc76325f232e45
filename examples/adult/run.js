// Turns the census file into a matrix and a label, for a training part and a test part.
// Usage: node examples/adult/run.js adult.data
import { readFileSync } from "node:fs";
import { Dataset, Workflow } from "millrace";
import { readSpec, workFolder } from "../support.js";

const NAMES = `age workclass fnlwgt education education-num marital-status occupation relationship race sex
  capital-gain capital-loss hours-per-week native-country income`.split(/\s+/);

const [file] = process.argv.slice(2);
if (!file) throw new Error("Give the path of adult.data.");
const folder = workFolder("adult");
// The original has no header, but many copies have gained one.
const header = readFileSync(file, "utf8").startsWith("age");
const census = await Dataset.open(file, { format: "csv", header, names: NAMES, nulls: ["?"] });
const parts = census.split({ train: 0.8, test: 0.2 });

const workflow = Workflow.fromSpec(readSpec(new URL("adult.yaml", import.meta.url)), { memory: "256MiB" });
await workflow.fit(parts.train);
await workflow.save(`${folder}/workflow`);
for (const [name, part] of Object.entries(parts)) {
  const { rows } = await workflow.transform(part).toParquet(`${folder}/${name}`, { overwrite: true });
  console.log(`Wrote ${rows} rows of ${workflow.outputSchema[0].type.size} features into ${folder}/${name}.`);
}
