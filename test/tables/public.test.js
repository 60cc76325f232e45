import { readdirSync, readFileSync } from "node:fs";
import { Dataset } from "millrace";
import { expect, test } from "vitest";
import { hasPublicData, publicData, workspace } from "../support/files.js";
import { asBag, canonicalRows } from "./support.js";

const REFUSALS = { "no metadata or no protocol": /has no (metadata|protocol)/ };

test.skipIf(!hasPublicData).each([
  ["delta", "delta", 25],
  ["iceberg", "table", 11],
])("other projects' %s tables give their rows, or are refused", { timeout: 300_000 }, async (format, inner, count) => {
  const at = workspace();
  const names = readdirSync(publicData("tables", format));
  expect(names).toHaveLength(count);
  const text = (name, file) => readFileSync(publicData("tables", format, name, file), "utf8");
  const read = [];
  for (const name of names) {
    const expected = JSON.parse(text(name, "expected.json"));
    const opening = Dataset.open(publicData("tables", format, name, inner));
    if (expected.refuse) {
      await expect(opening, name).rejects.toThrow(REFUSALS[expected.refuse] ?? expected.refuse);
      continue;
    }
    const dataset = await opening;
    expect(dataset.schema.map((column) => column.name)).toEqual(expected.columns);
    expect(await dataset.count(), name).toBe(expected.rowCount);
    await dataset.toParquet(at(name));
    read.push(name);
  }
  for (const [place, rows] of (await canonicalRows(read.map((name) => at(name)))).entries()) {
    const lines = text(read[place], "expected.jsonl").split("\n").filter(Boolean);
    expect(asBag(rows), read[place]).toEqual(asBag(lines.map((line) => JSON.parse(line))));
  }
});
