import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { repository } from "../support/files.js";

it("trains the example's click model, whose loss falls", async () => {
  const { stdout } = await promisify(execFile)(process.execPath, [join(repository, "examples/training/train.js")]);
  const epochs = [...stdout.matchAll(/training loss ([\d.]+), validation loss ([\d.]+)/g)];
  expect(epochs).toHaveLength(3);
  expect(Number(epochs[2][1])).toBeLessThan(Number(epochs[0][1]));
  // Guessing scores ln 2, or 0.69.
  expect(Number(epochs[2][2])).toBeLessThan(0.55);
}, 120_000);
