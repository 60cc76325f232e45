// Plots the samples of a PLINK fileset by their first two principal components.
// Usage: node examples/hapmap/run.js hapmap3.bed
import { writeFileSync } from "node:fs";
import * as Plot from "@observablehq/plot";
import { parseHTML } from "linkedom";
import { Dataset, Workflow } from "millrace";
import { readSpec, workFolder } from "../support.js";

const [bed] = process.argv.slice(2);
if (!bed) throw new Error("Give the path of a .bed file.");
const folder = workFolder("hapmap");
const genotypes = await Dataset.open(bed);
const workflow = Workflow.fromSpec(readSpec(new URL("hapmap.yaml", import.meta.url)), { memory: "512MiB" });
const { rows, warnings } = await workflow.fit(genotypes);
for (const warning of warnings) console.warn(warning);
await workflow.save(`${folder}/workflow`);

const samples = await workflow.transform(genotypes).head(rows);
const shares = workflow.outputSchema.at(-1).properties.explained_variance_ratio;
const axis = (at) => ({ label: `PC${at + 1}, ${(100 * shares[at]).toFixed(1)}% of the variance`, grid: true });
const dots = { x: ({ components }) => components[0], y: ({ components }) => components[1], title: "iid" };
const svg = Plot.plot({
  document: parseHTML("<html></html>").document,
  style: { background: "white" },
  inset: 12,
  x: axis(0),
  y: axis(1),
  marks: [Plot.dot(samples, { ...dots, fill: "steelblue", fillOpacity: 0.6 })],
});
svg.setAttribute("xmlns", "http://www.w3.org/2000/svg");
writeFileSync(`${folder}/components.svg`, String(svg));
console.log(`Plotted ${samples.length} samples in ${folder}/components.svg.`);
