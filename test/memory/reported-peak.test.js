import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { workspace } from "../support/files.js";
import { canMeasurePeak } from "../support/peak.js";

test.skipIf(!canMeasurePeak)("the report's peak is not that of the larger program that started the job", async () => {
  const at = workspace();
  writeFileSync(at("data.csv"), "a\n1\n");
  const held = Buffer.alloc(256 << 20, 1);
  const { stdout } = await cli(["convert", at("data.csv"), "--out", at("out"), "--memory", "256MiB", "--json"]);
  expect(JSON.parse(stdout).peakMemoryBytes).toBeLessThan(held.length);
});
