import { createArena, naturalLogs } from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parquet, query } from "../support/duckdb.js";
import { runWorkflow } from "../support/jobs.js";
import { expectRefusal, run, table } from "./support.js";

const scope = createArena(2 ** 26).open("the test");

/** Those whose logarithm differs from `Math.log`'s in any bit. */
function differing(values) {
  scope.reset();
  const logs = scope.allocate(Float64Array, values.length);
  naturalLogs(scope, Float64Array.from(values), logs);
  return values.filter((value, row) => !Object.is(logs[row], Math.log(value)));
}

// Elsewhere V8 may be built with fused multiplications, which round otherwise.
const onX64 = test.runIf(process.arch === "x64");

onX64("ln has the bits of Math.log for any floats, however many", () => {
  const check = (values) => void expect(differing(values)).toEqual([]);
  fc.assert(fc.property(fc.array(fc.double(), { maxLength: 41, size: "max" }), check), { seed: 15, numRuns: 2000 });
});

onX64("ln has the bits of Math.log on both sides of every place where its formula changes", () => {
  const fractions = Array.from({ length: 2 ** 20 }, (_, step) => 1 + step / 2 ** 20);
  for (const scale of [0.5, 1, 2 ** 40]) {
    expect(differing(fractions.map((fraction) => scale * fraction))).toEqual([]);
    expect(differing(fractions.map((fraction) => scale * (fraction - Number.EPSILON)))).toEqual([]);
  }
});

test("ln in an expression is DuckDB's, and missing where its operand is", async () => {
  const data = await table("SELECT nullif(exp(hash(i) % 100000 / 100 - 500), 1) AS x FROM range(20001) t(i)");
  const { rows } = await runWorkflow({ branches: [{ columns: ["x"], ops: [{ op: "Derive", expr: "ln(x)" }] }] }, data);
  const expected = await query(`SELECT ln(x) AS x FROM ${parquet(data)}`);
  expect(rows).toEqual(expected.map(({ x }) => ({ x: x === null ? null : expect.closeTo(x, 12) })));
});

test.each([
  ["ln", "0", /0 has no logarithm/],
  ["ln", "-2", /-2 has no logarithm/],
  ["sqrt", "-2", /-2 has no square root/],
])("%s refuses %s in the last of an odd number of rows", (name, value, message) =>
  expectRefusal(
    () => run({ op: "Derive", expr: `${name}(x)` }, { x: `[1, NULL, ${value}]::DOUBLE[]` }),
    "data",
    message,
  ),
);
