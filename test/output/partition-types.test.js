// A folder's name has no type, so a partition column takes its own from the output's schema file.
import * as arrow from "apache-arrow";
import { Dataset } from "millrace";
import { expect, test } from "vitest";
import { workspace } from "../support/files.js";

const timestamps = (zone) => new arrow.TimestampMillisecond(zone);

function write(type, folder) {
  const k = arrow.makeVector(arrow.makeData({ type, length: 1, data: BigInt64Array.of(1000n) }));
  const table = new arrow.Table({ k, n: arrow.makeVector(Int32Array.of(1)) });
  return Dataset.fromArrow(table).toParquet(folder, { partitionBy: "k" });
}

async function keysIn(folders) {
  const dataset = await Dataset.open(folders);
  expect(dataset.schema.at(-1).properties).toEqual({});
  return (await dataset.toArrow()).getChild("k");
}

test.each([
  timestamps("Asia/Tokyo"),
  timestamps("+05:30"),
  timestamps("UTC"),
  timestamps(),
  new arrow.DurationSecond(),
])("a partition column of %s reads back as it was", async (type) => {
  const out = workspace()("out");
  await write(type, out);
  const keys = await keysIn(out);
  expect([String(keys.type), keys.data[0].values[0]]).toEqual([String(type), 1000n]);
});

test("outputs whose partitions are in different zones read together as UTC", async () => {
  const at = workspace();
  await write(timestamps("Asia/Tokyo"), at("a"));
  await write(timestamps("Europe/Paris"), at("b"));
  const keys = await keysIn([at("a"), at("b")]);
  expect([String(keys.type), [...keys]]).toEqual([String(timestamps("UTC")), [1000, 1000]]);
});
