import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { canRun, python } from "../support/programs.js";
import { runPython } from "../support/python.js";

export const hasPython = canRun(python);

/** What scikit-learn makes of some files: see reference.py. */
export async function reference(...args) {
  const env = { ...process.env, OMP_NUM_THREADS: "1" };
  return JSON.parse(
    await runPython([fileURLToPath(new URL("reference.py", import.meta.url)), ...args.map(String)], { env }),
  );
}

/** Numbers agree to a share of their size, or of 1 if they are smaller. Missing agrees only with missing. */
export function expectClose(actual, expected, tolerance, label = "") {
  const [found, wanted] = [actual.flat(), expected.flat()];
  expect(found.length, label).toBe(wanted.length);
  const differs = (value, at) =>
    value === null || found[at] === null
      ? value !== found[at]
      : !(Math.abs(Number(found[at]) - value) <= tolerance * Math.max(1, Math.abs(value)));
  const at = wanted.findIndex(differs);
  if (at >= 0) expect.fail(`${label}: value ${at} is ${found[at]}, where ${wanted[at]} was expected`);
}

/** Seeded and uniform from 0 to 1, as SQL. */
export const uniform = (...seeds) => `(hash(concat_ws(':', ${seeds})) % 1000003 / 1000003)`;
