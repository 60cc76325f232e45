import { Dataset, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { workspace } from "../support/files.js";
import { canRun } from "../support/programs.js";
import { asBag, canonicalRows, WRITERS, writeHistory } from "./support.js";

/** Set MILLRACE_TEST_HISTORIES for more. */
const SEEDS = Array.from({ length: Number(process.env.MILLRACE_TEST_HISTORIES ?? 1) }, (_, seed) => seed);
const LONG = "x".repeat(70);
const CONDITIONS = [
  "day = '2024-01-02'",
  "day IS NULL OR id < 4",
  "NOT (day >= '1970-01-01')",
  "place = 'x=y%20'",
  "place <> 'a b' AND id > 20",
  `note > '${LONG}b'`,
  `note = '${LONG}😀'`,
  `note >= '${"😀".repeat(39)}'`,
  "note <= ''",
  "score IS NULL",
  "score > 1",
  "NOT (score <= 0)",
  "score = 0",
  "small > 1.1",
  "small <= CAST(0.1 AS FLOAT)",
  "big = 9007199254740993",
  "big > 9007199254740994",
  "price > 1234567890123456",
  "\"at\" > '2024-01-01 00:00:00.001'",
  "\"at\" = '2024-01-01 00:00:00.000999'",
  "id BETWEEN 10 AND 12",
];

describe.each(["delta", "iceberg"])("a history of a %s table", (format) => {
  test.skipIf(!canRun(WRITERS[format])).each(SEEDS)(
    "reads as its writer reads it, with seed %i",
    { timeout: 300_000 },
    async (seed) => {
      const at = workspace();
      const versions = await writeHistory(format, at("t"), seed);
      expect(versions.length).toBeGreaterThan(8);
      for (const { version } of versions)
        await (await Dataset.open(at("t"), { tableVersion: version })).toParquet(at(version));
      const read = await canonicalRows(versions.map(({ version }) => at(version)));
      for (const [place, { version, rows }] of versions.entries())
        expect(asBag(read[place]), version).toEqual(asBag(rows));
      expect((await Dataset.open(at("t"))).tableVersion).toBe(versions.at(-1).version);

      // Derive computes each condition for every row, and so skips nothing.
      let skipped = 0;
      for (const { version } of [versions[3], versions.at(-1)]) {
        const table = await Dataset.open(at("t"), { tableVersion: version });
        const tests = CONDITIONS.map((expr, place) => ({ op: "Derive", expr, name: `c${place}` }));
        const all = Workflow.fromSpec({ before: tests, branches: [{ columns: ["id", `c0..c${tests.length - 1}`] }] });
        await all.fit(table);
        const truths = await all.transform(table).head(1e6);
        for (const [place, condition] of CONDITIONS.entries()) {
          const chosen = table.filter(condition);
          const expected = truths.filter((row) => row[`c${place}`]).map(({ id }) => ({ id }));
          expect(await chosen.select("id").head(1e6), condition).toEqual(expected);
          skipped += (await Workflow.fromSpec({ branches: [{ columns: ["id"] }] }).explain(chosen)).skipped.files;
        }
        await all[Symbol.asyncDispose]();
      }
      expect(skipped).toBeGreaterThan(CONDITIONS.length);
    },
  );
});
