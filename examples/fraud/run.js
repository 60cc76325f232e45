// Builds fraud features that do not leak, from generated payments, and serves one payment live.
// Usage: node examples/fraud/run.js
import { deepStrictEqual } from "node:assert";
import { Dataset, Workflow } from "millrace";
import { draw, readSpec, workFolder, writeCsv } from "../support.js";

const [PAYMENTS, CARDS, DAYS] = [30000, 400, 90];
const folder = workFolder("fraud");
const timeAt = (days) => new Date(Date.UTC(2024, 0, 1) + Math.round(days * 86400) * 1000).toISOString();

/** Fraud is more common at a few merchants, and takes larger amounts. */
function payment(id) {
  const merchant = draw(60);
  const isFraud = draw(merchant % 10 === 7 ? 50 : 5000) === 0;
  const amount = (100 + draw(isFraud ? 90000 : 20000)) / 100;
  return [id, timeAt((id * DAYS) / PAYMENTS), draw(CARDS), `shop ${merchant}`, amount, Number(isFraud)];
}

/** Each card starts with a limit, which then changes twice. */
const limit = (row) => [row % CARDS, timeAt(row < CARDS ? 0 : DAYS - draw(DAYS)), 500 * (2 + draw(10))];

const payments = await Dataset.open(
  writeCsv(`${folder}/payments.csv`, "id,ts,card,merchant,amount,is_fraud", PAYMENTS, payment),
);
const spec = readSpec(new URL("fraud.yaml", import.meta.url));
const join = spec.branches.flatMap(({ ops = [] }) => ops).find(({ op }) => op === "JoinExternal");
join.table = writeCsv(`${folder}/limits.csv`, "card,since,credit_limit", 3 * CARDS, limit);

// The fit sees only the training months. The transform sees all, so that validation rows keep their history.
const split = { train: "ts < '2024-03-01'", valid: "ts >= '2024-03-01'" };
const workflow = Workflow.fromSpec(spec, { memory: "512MiB" });
const fit = await workflow.fit(payments.split(split).train);
await workflow.save(`${folder}/workflow`);
const written = await workflow.transform(payments).toParquet(`${folder}/features`, { split, overwrite: true });
console.log(`Fitted on ${fit.rows} payments, and wrote ${written.rows} into ${folder}/features.`);

// A service would fetch the card's and the merchant's earlier payments from its own store. The label is not known yet.
const [latest] = await payments.filter(`id = ${PAYMENTS - 1}`).head(1);
const related = `id < ${latest.id} AND (card = ${latest.card} OR merchant = '${latest.merchant}')`;
const history = await payments.filter(related).head(PAYMENTS);
await workflow.prepare();
const live = workflow.transformRows([...history, { ...latest, is_fraud: null }]).at(-1);

const [batch] = await (await Dataset.open(`${folder}/features/valid`)).filter(`id = ${latest.id}`).head(1);
deepStrictEqual(live, { ...batch, is_fraud: null });
console.table(live);
console.log("The live row equals the batch row.");
