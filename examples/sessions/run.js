// Turns a log of clicks, in any order, into one row for each session.
// Usage: node examples/sessions/run.js [CLICKS [SESSION ITEM TIME]]      With no arguments, it generates the clicks.
import { Dataset } from "millrace";
import { draw, fitAndWrite, readSpec, workFolder, writeCsv } from "../support.js";

const folder = workFolder("sessions");
const click = () => [draw(4000), `item ${draw(300)}`, 1700000000 + draw(86400)];
const [clicks = writeCsv(`${folder}/clicks.csv`, "session,item,time", 20000, click), ...names] = process.argv.slice(2);

const spec = readSpec(new URL("sessions.yaml", import.meta.url));
const renames = names.map((column, at) => ({ op: "Rename", columns: [column], name: ["session", "item", "time"][at] }));
await fitAndWrite({ ...spec, before: [...renames, ...spec.before] }, await Dataset.open(clicks), folder);
