// Numbers the nodes of an edge list, and sorts the edges by those numbers.
// Usage: node examples/graph/run.js [EDGES [NAMES]]      With no arguments, it generates the edges.
import { Dataset } from "millrace";
import { draw, fitAndWrite, readSpec, workFolder, writeCsv } from "../support.js";

const folder = workFolder("graph");
const edge = () => [`node ${draw(1000)}`, `node ${draw(1000)}`];
const [edges = writeCsv(`${folder}/edges.csv`, "source,target", 20000, edge), names] = process.argv.slice(2);

const dataset = await Dataset.open(edges, names ? { format: "csv", names: names.split(",") } : {});
await fitAndWrite(readSpec(new URL("graph.yaml", import.meta.url)), dataset, folder);
