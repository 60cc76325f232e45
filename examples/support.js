// What the examples share: a folder to work in, made-up data, and a run that shows its result.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { Workflow } from "millrace";
import { parse } from "yaml";

export function workFolder(name) {
  const folder = process.env.EXAMPLE_DIR ?? `.cache/${name}`;
  mkdirSync(folder, { recursive: true });
  return folder;
}

let state = 1;

/** A whole number below `count`. The low ones come up more often, and every run draws the same. */
export function draw(count) {
  state = (state * 48271) % 2147483647;
  return Math.floor((state / 2147483647) ** 2 * count);
}

export function writeCsv(path, header, rows, cellsOf) {
  writeFileSync(path, `${[header, ...Array.from({ length: rows }, (_, row) => cellsOf(row))].join("\n")}\n`);
  return path;
}

export const readSpec = (url) => parse(readFileSync(url, "utf8"));

export async function fitAndWrite(spec, dataset, folder) {
  const workflow = Workflow.fromSpec(spec, { memory: "512MiB" });
  const fit = await workflow.fit(dataset);
  await workflow.save(`${folder}/workflow`);
  const written = await workflow.transform(dataset).toParquet(`${folder}/features`, { overwrite: true });
  console.log(`Read ${fit.rows} rows, and wrote ${written.rows} into ${folder}/features.`);
  console.table(workflow.embeddingSizes());
}
