import { mkdirSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { Dataset } from "millrace";
import { expect, test } from "vitest";
import { convert, writeFiles } from "./support.js";

function linked(marker) {
  const at = writeFiles({ "t/day=1/a.csv": "x\n1\n", [`t/${marker}`]: "{}" });
  const links = { latest: "t/day=1", "view/day=1": "latest", "chosen/a.csv": "t/day=1/a.csv" };
  for (const [link, target] of Object.entries(links)) {
    mkdirSync(dirname(at(link)), { recursive: true });
    symlinkSync(at(target), at(link));
  }
  return at;
}

const FOLDERS = ["latest", "latest/*.csv", "view", "view/*/*.csv"];
const FILES = ["latest/a.csv", "chosen/a.csv", "chosen"];

test.each([
  ["Hudi table", ".hoodie/hoodie.properties"],
  ["Delta Lake table", "_delta_log/00000000000000000000.json"],
  ["Iceberg table", "metadata/v1.metadata.json"],
])("a link into a %s is refused, and one to a single file gets a warning", async (name, marker) => {
  const at = linked(marker);
  for (const location of FOLDERS) await expect(Dataset.open(at(location))).rejects.toThrow(name);
  for (const location of FILES) expect((await convert(at(location))).warnings.join()).toContain(name);
});

test("a link into half-published output is refused", async () => {
  const at = linked("_millrace/publication.json");
  for (const location of [...FOLDERS, ...FILES])
    await expect(Dataset.open(at(location))).rejects.toThrow(/millrace recover \S+\/t$/);
});

test("a link into a plain folder is read", async () => {
  const at = linked("_SUCCESS");
  for (const location of [...FOLDERS, ...FILES])
    expect(await convert(at(location))).toMatchObject({ rows: [{ x: 1n }], warnings: [] });
});
