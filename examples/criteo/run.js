// Fits the Criteo workflow, saves it, loads it again, and transforms other data with it.
// Usage: node examples/criteo/run.js [TRAIN VALID]      With no arguments, it generates both.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { categorify, clip, Dataset, fillMissing, normalize, select, Workflow } from "millrace";

const folder = ".cache/criteo";

function generate(name, rows, seed) {
  const command = fileURLToPath(new URL("bin/millrace.js", import.meta.resolve("millrace/package.json")));
  const flags = ["--rows", rows, "--seed", seed, "--out", `${folder}/${name}`, "--overwrite"];
  execFileSync(process.execPath, [command, "generate", ...flags], { stdio: "inherit" });
  return `${folder}/${name}`;
}

const [train = generate("train", "500000", "1"), valid = generate("valid", "100000", "2")] = process.argv.slice(2);

const workflow = new Workflow(
  [
    select("C1..C26").pipe(categorify({ maxSize: 10_000_000 })),
    select("I1..I13").pipe(fillMissing(), clip({ minValue: 0 }), normalize()),
    select("label"),
  ],
  { memory: "1GiB" },
);
const fit = await workflow.fit(await Dataset.open(train));
await workflow.save(`${folder}/workflow`);
console.log(`Fitted on ${fit.rows} rows in ${fit.seconds} s, and saved ${folder}/workflow.`);

const saved = await Workflow.load(`${folder}/workflow`);
const written = await saved.transform(await Dataset.open(valid)).toParquet(`${folder}/features`, { overwrite: true });
console.log(`Transformed ${written.rows} rows in ${written.seconds} s, into ${folder}/features.`);
console.table(Object.fromEntries(Object.entries(saved.embeddingSizes()).slice(0, 5)));
