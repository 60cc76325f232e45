// Writes orders.csv, the made-up data of docs/tutorial.md, into the current folder. Every run writes the same file.
import { draw, writeCsv } from "../support.js";

const ROWS = 10_000;
const [START, END] = [Date.UTC(2024, 0, 1), Date.UTC(2024, 11, 31)];
const CATEGORIES = Object.entries({ shoes: 1, books: -2, toys: -1, jackets: 0.5 });

/** `draw` favours low numbers, and the root undoes that. */
const uniform = () => Math.sqrt(draw(1e9) / 1e9);

writeCsv("orders.csv", "order_id,day,product,category,price,age,returned", ROWS, (row) => {
  const day = new Date(START + ((END - START) * row) / ROWS).toISOString().slice(0, 10);
  const product = draw(200);
  const [category, categoryRisk] = CATEGORIES[product % CATEGORIES.length];
  const price = 5 * 60 ** uniform();
  const age = 18 + Math.floor(60 * uniform());
  const risk = categoryRisk + 1.5 * Math.sin(product) + 0.8 * Math.log(price / 60) - (age - 40) / 30;
  const returned = uniform() < 1 / (1 + Math.exp(-risk)) ? "yes" : "no";
  const [priceCell, ageCell] = [uniform() < 0.03 ? "" : price.toFixed(2), uniform() < 0.02 ? "?" : age];
  return [row + 1, day, `p${product}`, category, priceCell, ageCell, returned].join(",");
});
console.log(`Wrote ${ROWS} orders to orders.csv.`);
