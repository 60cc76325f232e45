// Fits FillMean on a .bed file and streams the imputed rows. Prints what it saw, as JSON.
import { Dataset, fillMean, select, Workflow } from "millrace";

const [bed, memory] = process.argv.slice(2);
const dataset = await Dataset.open(bed);
const imputed = select("genotypes").pipe(fillMean({ perPosition: true, outDtype: "float32" }));
const workflow = new Workflow([select("iid"), imputed], { memory });
const { seconds } = await workflow.fit(dataset);
const seen = { fitSeconds: seconds, rows: 0, values: 0, missing: 0 };
for await (const batch of workflow.transform(dataset).batches({ size: 32 })) {
  const [calls] = batch.getChild("genotypes").data[0].children;
  seen.rows += batch.numRows;
  seen.values += calls.length;
  seen.missing += calls.nullCount;
}
await workflow.dispose();
console.log(JSON.stringify(seen));
