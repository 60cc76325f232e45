import { fixedVector, valuesOf, vectorOf } from "@millrace/core";
import {
  accumulateSorted,
  concat,
  countsIn,
  createArena,
  extremes,
  extremesIn,
  GROUP_COUNTS,
  GROUP_INTEGER_SUMS,
  GROUP_RANGES,
  GroupPartitions,
  GroupSums,
  integerSumsIn,
  mergePacked,
  restoreSums,
} from "@millrace/kernels";
import fc from "fast-check";
import { expect, test } from "vitest";

const arena = createArena(64 << 20);
const SUMS = new GroupSums({ withSquares: true });
const FLOAT64 = { kind: "float64" };

function withScope(work) {
  const scope = arena.open("test");
  try {
    scope.allocate(Uint8Array, 1 << 16).fill(0xa5);
    scope.reset();
    return work(scope);
  } finally {
    scope[Symbol.dispose]();
  }
}

const check = (arbitraries, predicate) =>
  fc.assert(
    fc.property(...arbitraries, (...values) => void withScope((scope) => predicate(scope, ...values))),
    { seed: 14, numRuns: 300 },
  );

function stateOf(scope, accumulator, type, values) {
  const states = scope.zeros(Uint8Array, accumulator.stateBytes);
  accumulator.add(scope, states, new Int32Array(values.length), [vectorOf(scope, type, values)]);
  return states;
}

const resultOf = (scope, states, result) => SUMS.finish(scope, states, result).values[0];
const aggregate = (values, result, type = FLOAT64) =>
  withScope((scope) => resultOf(scope, stateOf(scope, SUMS, type, values), result));

/** A number in units of 2^-1074. */
function exact(value) {
  if (typeof value === "bigint") return value << 1074n;
  const [bits] = new BigUint64Array(Float64Array.of(Math.abs(value)).buffer);
  const [exponent, fraction] = [bits >> 52n, BigInt.asUintN(52, bits)];
  return (value < 0 ? -1n : 1n) * (exponent === 0n ? fraction : (fraction | (1n << 52n)) << (exponent - 1n));
}

const abs = (value) => (value < 0n ? -value : value);
const total = (values) => values.reduce((sum, value) => sum + value, 0n);

/** Checks `found` against `numerator / denominator`, in units of 2^-1074, to within some half units in its last place. */
function expectNear(found, numerator, denominator, halfUlps, slack = 0n) {
  if (!Number.isFinite(found)) return expect(abs(numerator) / denominator >= exact(Number.MAX_VALUE)).toBe(true);
  const ulp = 1n << BigInt(Math.max(0, abs(exact(found)).toString(2).length - 53));
  const error = abs(exact(found) * denominator - numerator);
  expect(2n * error <= BigInt(halfUlps) * ulp * denominator + 2n * slack, `${found}`).toBe(true);
}

const finite = { noNaN: true, noDefaultInfinity: true };
const nearOne = fc.integer({ min: -(2 ** 31), max: 2 ** 31 }).map((whole) => whole / 3e9);
const column = (kind, value) => fc.tuple(fc.constant({ kind }), fc.array(value, { minLength: 2, maxLength: 40 }));
const near = (centre, spread) => nearOne.map((noise) => centre + spread * noise);

/** Columns whose values lie within the bins that a sum keeps. */
const ordinary = fc.oneof(
  column("float64", fc.oneof(near(0, 1e3), fc.constantFrom(1e16, -1e16, 0, 1))),
  column("float64", near(1e9, 1e-6)),
  column("float64", near(0, 1e-310)),
  column("float64", near(0, 1.7e308)),
  column("float32", near(0, 1e6).map(Math.fround)),
  column("int32", fc.integer()),
  column("uint32", fc.integer({ min: 0, max: 2 ** 32 - 1 })),
  column("int64", fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)),
  column("int64", fc.bigInt(2n ** 62n, 2n ** 62n + 9n)),
  column("uint64", fc.bigInt(0n, 2n ** 64n - 1n)),
);
const anyFinite = column("float64", fc.double(finite));

function expectSpread(scope, states, values) {
  const [numbers, n] = [values.map(exact), BigInt(values.length)];
  const spread = n * total(numbers.map((number) => number * number)) - total(numbers) ** 2n;
  expectNear(resultOf(scope, states, "var"), spread, (n * (n - 1n)) << 1074n, 3);
  expectNear(resultOf(scope, states, "squaredDeviations"), spread, n << 1074n, 3);
}

test("a sum is the exact sum, rounded once, and a mean or variance is rounded twice", () =>
  check([ordinary], (scope, [type, values]) => {
    const states = stateOf(scope, SUMS, type, values);
    const sum = total(values.map(exact));
    expectNear(resultOf(scope, states, "sum"), sum, 1n, 1);
    expectNear(resultOf(scope, states, "mean"), sum, BigInt(values.length), 3);
    expectSpread(scope, states, values);
    if (!type.kind.startsWith("float"))
      expect(resultOf(scope, states, "wrappedSum")).toBe(BigInt.asIntN(64, sum >> 1074n));
  }));

test("of values of any size, a sum drops only what is 130 bits below the largest", () =>
  check([anyFinite], (scope, [type, values]) => {
    const states = stateOf(scope, SUMS, type, values);
    const largest = exact(Math.max(...values.map(Math.abs)));
    expectNear(
      resultOf(scope, states, "sum"),
      total(values.map(exact)),
      1n,
      1,
      (largest * BigInt(values.length)) >> 130n,
    );
    expectSpread(scope, states, values);
  }));

test.each([
  ["sums", SUMS],
  ["ranges", GROUP_RANGES],
  ["counts", GROUP_COUNTS],
])("the state of %s has the same bytes for any order and split", (_name, accumulator) =>
  check(
    [fc.oneof(ordinary, anyFinite, column("float64", fc.option(fc.double()))), fc.infiniteStream(fc.nat(999))],
    (scope, [type, values], draws) => {
      const shuffled = values.map((value) => [draws.next().value, value]).sort(([a], [b]) => a - b);
      const parts = [0, 1, 2, 3].map((part) => shuffled.flatMap(([draw, value]) => (draw % 4 === part ? [value] : [])));
      const packed = concat(
        scope,
        parts.map((part) => accumulator.pack(scope, stateOf(scope, accumulator, type, part))),
      );
      const merged = scope.zeros(Uint8Array, accumulator.stateBytes);
      accumulator.merge(scope, merged, new Int32Array(4), packed, 0);
      expect([...merged]).toEqual([...stateOf(scope, accumulator, type, values)]);
    },
  ),
);

test.each([
  ["int32", fc.integer()],
  ["uint32", fc.nat(2 ** 32 - 1)],
  ["int64", fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)],
  ["uint64", fc.bigInt(0n, 2n ** 64n - 1n)],
])("a sum of %s is exact, however its values are split", (kind, value) =>
  check([fc.array(fc.array(fc.option(value)), { minLength: 1 })], (scope, parts) => {
    const packed = parts.map((part) =>
      GROUP_INTEGER_SUMS.pack(scope, stateOf(scope, GROUP_INTEGER_SUMS, { kind }, part)),
    );
    const merged = scope.zeros(Uint8Array, GROUP_INTEGER_SUMS.stateBytes);
    GROUP_INTEGER_SUMS.merge(scope, merged, new Int32Array(parts.length), concat(scope, packed), 0);
    const sum = total(parts.flat().map((each) => BigInt(each ?? 0)));
    const [wrapped, rounded] = integerSumsIn(scope, merged).map(({ values }) => values[0]);
    expect(wrapped).toBe(BigInt.asIntN(64, sum));
    expect(Math.abs(rounded - Number(sum))).toBeLessThanOrEqual(Math.abs(Number(sum)) * 2 ** -51);
  }),
);

test.each([
  ["uint32", 0],
  ["int64", -(2n ** 63n)],
  ["uint64", 0n],
  ["uint64", 2n ** 64n - 1n],
])("a range of %s that has seen only %s is not taken for an empty one", (kind, value) =>
  withScope((scope) => {
    const states = stateOf(scope, GROUP_RANGES, { kind }, [value]);
    for (const end of ["min", "max"]) expect(valuesOf(extremesIn(scope, states, { kind }, end))).toEqual([value]);
  }),
);

test.each([
  ["int32", fc.integer({ min: 1 })],
  ["uint32", fc.nat(2 ** 32 - 1)],
  ["float32", fc.float({ noNaN: true, max: -1 })],
  ["float64", fc.double({ noNaN: true, min: 1 })],
  ["int64", fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)],
  ["uint64", fc.bigInt(1n, 2n ** 64n - 1n)],
])("the extremes of a column of %s pass over missing rows and whatever follows it", (kind, value) =>
  check([fc.array(fc.option(value), { maxLength: 70, size: "max" })], (scope, values) => {
    const sorted = values.filter((each) => each !== null).sort((a, b) => (a < b ? -1 : 1));
    const pair = extremes(scope, vectorOf(scope, { kind }, values));
    expect(pair && valuesOf(pair)).toEqual(sorted.length > 0 ? [sorted[0], sorted.at(-1)] : undefined);
  }),
);

test("runs of one group give the same sums as rows that are added one by one", () => {
  const rare = fc.oneof(fc.double(), fc.constantFrom(-0, 5e-324, 1e-30));
  const usual = (size) => fc.oneof({ arbitrary: fc.option(near(0, size)), weight: 60 }, rare);
  const runs = (size) => fc.array(fc.tuple(fc.integer({ min: -1, max: 2 }), fc.array(usual(size))), { maxLength: 5 });
  check([fc.constantFrom(1e-280, 1, 1e3, 1e280).chain(runs)], (scope, drawn) => {
    const groups = Int32Array.from(drawn.flatMap(([group, values]) => values.map(() => group)));
    const values = vectorOf(
      scope,
      FLOAT64,
      drawn.flatMap(([, run]) => run),
    );
    // Sums with squares never take the path for runs.
    const [inRuns, byRow] = [new GroupSums(), SUMS].map((sums) => {
      const states = scope.zeros(Uint8Array, 3 * sums.stateBytes);
      sums.add(scope, states, groups, [values]);
      return [0, 1, 2].map((group) => [...states.subarray(group * sums.stateBytes).subarray(0, 64)]);
    });
    expect(inRuns).toEqual(byRow);
  });
});

test.each([
  [[1e16, 1, -1e16], "sum", 1],
  [[1e300, 0.1, -1e300], "sum", 0.1],
  [[1e308, 1e308, -1e308], "sum", 1e308],
  [[1e308, 1e308], "sum", Number.POSITIVE_INFINITY],
  [[1e308, 1e308], "mean", 1e308],
  [[1e200, 0, -1e200], "std", 1e200],
  [[5e-324, 0, -5e-324], "std", 5e-324],
  [[5e-324, 5e-324], "sum", 1e-323],
  [[2 ** 53, 1, 2 ** -60], "sum", 2 ** 53 + 2],
  [[0.1, 0.1, 0.1], "var", 0],
  [[-0], "sum", 0],
  [[null], "sum", 0],
  [[1, null], "var", Number.NaN],
  [[1, Number.NEGATIVE_INFINITY], "sum", Number.NEGATIVE_INFINITY],
  [[Number.POSITIVE_INFINITY, 1, Number.NEGATIVE_INFINITY], "sum", Number.NaN],
])("%o has the %s %o", (values, result, expected) => expect(aggregate(values, result)).toBe(expected));

test("the least and greatest values are those of Math.min and Math.max, which put -0 first", () =>
  check(
    [fc.oneof(ordinary, column("float64", fc.constantFrom(0, -0, Number.POSITIVE_INFINITY)))],
    (scope, [type, values]) => {
      const states = stateOf(scope, GROUP_RANGES, type, [null, ...values]);
      const sorted = vectorOf(scope, type, values).values.toSorted();
      expect(valuesOf(extremesIn(scope, states, type, "min"))).toEqual([sorted[0]]);
      expect(valuesOf(extremesIn(scope, states, type, "max"))).toEqual([sorted.at(-1)]);
    },
  ));

test("sorted rows and packed states give the same groups, however many steps they take", () =>
  withScope((scope) => {
    const [rows, groups] = [90_000, 30_000];
    const values = fixedVector(
      FLOAT64,
      Float64Array.from({ length: rows }, (_, row) => row),
    );
    const bounds = (size) => Int32Array.from({ length: rows / size + 1 }, (_, group) => group * size);
    const sums = (stepScope, states) => [SUMS.finish(stepScope, states, "sum")];
    const [each] = accumulateSorted(scope, SUMS, values, bounds(1), (step, states) => [SUMS.pack(step, states)]);
    const numbers = Int32Array.from({ length: rows }, (_, row) => Math.floor(row / 3));
    const expected = Array.from({ length: groups }, (_, group) => 9 * group + 3);
    expect(valuesOf(accumulateSorted(scope, SUMS, values, bounds(3), sums)[0])).toEqual(expected);
    expect(valuesOf(mergePacked(scope, SUMS, each, numbers, groups, sums)[0])).toEqual(expected);
    const [counts] = accumulateSorted(scope, GROUP_COUNTS, values, bounds(1), (_, states) => [countsIn(states)]);
    expect(valuesOf(counts)).toEqual(Array(rows).fill(1n));
  }));

test("sums restored from rounded figures give those figures again", () =>
  check(
    [fc.integer({ min: 2, max: 2 ** 35 }), near(1e9, 1e9), fc.oneof(fc.constant(0), near(2, 1))],
    (scope, count, mean, variance) => {
      const states = scope.zeros(Uint8Array, SUMS.stateBytes);
      const [counts, sums, squaredDeviations] = [count, count * mean, count * variance].map((x) => Float64Array.of(x));
      restoreSums(scope, SUMS, states, { counts, terms: [fixedVector(FLOAT64, sums)], squaredDeviations });
      const again = scope.zeros(Uint8Array, SUMS.stateBytes);
      SUMS.merge(scope, again, Int32Array.of(0), SUMS.pack(scope, states), 0);
      expect([resultOf(scope, again, "count"), resultOf(scope, again, "sum")]).toEqual([count, sums[0]]);
      expectNear(resultOf(scope, again, "squaredDeviations"), exact(squaredDeviations[0]), 1n, 3);
    },
  ));

test("a packed state that is cut short or too long is refused", () =>
  withScope((scope) => {
    const [whole] = valuesOf(SUMS.pack(scope, stateOf(scope, SUMS, FLOAT64, [0.1, 7])));
    const damaged = [...Array.from(whole, (_, length) => whole.slice(0, length)), Uint8Array.of(...whole, 0)];
    for (const bytes of damaged) {
      const states = scope.zeros(Uint8Array, SUMS.stateBytes);
      const packed = vectorOf(scope, { kind: "binary" }, [bytes]);
      expect(() => SUMS.merge(scope, states, Int32Array.of(0), packed, 0)).toThrow(/damaged/);
    }
  }));

test("sums without squares, which take a quicker path, keep the same bins in every group", () => {
  const halves = column(
    "float32",
    fc.integer({ min: -9, max: 9 }).map((whole) => whole / 2),
  );
  const rows = fc.array(fc.tuple(fc.nat(), fc.integer({ min: -1, max: 3 }), fc.nat(9)), {
    maxLength: 400,
    size: "max",
  });
  const columns = fc.oneof(ordinary, halves, column("float64", fc.double()), column("int32", fc.nat(9)));
  check([columns, rows, fc.boolean()], (scope, [type, pool], drawn, isDense) => {
    const values = drawn.map(([at, , luck]) => (isDense || luck > 0 ? pool[at % pool.length] : null));
    const groups = Int32Array.from(drawn, ([, group]) => (isDense ? group & 3 : group));
    const [plain, full] = [new GroupSums(), SUMS].map((sums) => {
      const states = scope.zeros(Uint8Array, 4 * sums.stateBytes);
      sums.add(scope, states, groups, [vectorOf(scope, type, values)]);
      return [0, 1, 2, 3].map((group) => [...states.subarray(group * sums.stateBytes).subarray(0, 64)].join());
    });
    expect(plain).toEqual(full);
  });
});

test("rows that are added in blocks leave the states that merging them one by one does", () => {
  const scaled = (kind) =>
    fc.tuple(fc.integer({ min: -60, max: 60 }), fc.constantFrom(1, 14, 30, 90)).chain(([power, spread]) => {
      const value = fc.tuple(nearOne, fc.nat(spread)).map(([noise, less]) => noise * 2 ** (power - less));
      return column(kind, fc.oneof({ arbitrary: value, weight: 20 }, fc.constantFrom(0, 1, -0.5)));
    });
  const rows = fc.array(fc.tuple(fc.nat(), fc.nat(3)), { minLength: 300, maxLength: 700 });
  const columns = fc.oneof(ordinary, scaled("float64"), scaled("float32"));
  check([columns, rows, fc.boolean(), fc.boolean()], (scope, [type, pool], drawn, withSquares, isGrowing) => {
    const sums = new GroupSums({ withSquares });
    const picked = drawn.map(([at]) => pool[at % pool.length]);
    // Larger values then meet sums that have no bins for them yet.
    if (isGrowing) picked.sort((a, b) => Math.abs(Number(a)) - Math.abs(Number(b)));
    const values = [vectorOf(scope, type, picked)];
    const groups = Int32Array.from(drawn, ([, group]) => group);
    const [together, apart, merged] = [4, drawn.length, 4].map((count) =>
      scope.zeros(Uint8Array, count * sums.stateBytes),
    );
    sums.add(scope, together, groups, values);
    sums.add(scope, apart, Int32Array.from(drawn.keys()), values);
    sums.merge(scope, merged, groups, sums.pack(scope, apart), 0);
    expect(together.join()).toBe(merged.join());
  });
});

test("partitions pass on every row once, with its group, whether they hold it back or not", () => {
  const row = fc.tuple(fc.nat(99), fc.option(fc.integer()), fc.option(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)));
  const types = [{ kind: "int32" }, { kind: "int64" }];
  let wasHeld = false;
  check([fc.array(fc.array(row, { maxLength: 150, size: "max" }), { maxLength: 8 })], (scope, batches) => {
    const passed = [];
    const partitions = new GroupPartitions(arena, "test", types, 256, (_, groups, inputs) => {
      const columns = inputs.map(valuesOf);
      passed.push(...Array.from(groups, (group, at) => [group, ...columns.map((column) => column[at])]));
    });
    for (const rows of batches) {
      const column = (at) => rows.map((cells) => cells[at]);
      const inputs = types.map((type, at) => vectorOf(scope, type, column(at + 1)));
      partitions.add(scope, 100, Int32Array.from(column(0)), inputs);
    }
    wasHeld ||= passed.length < batches.flat().length;
    partitions.flush();
    partitions[Symbol.dispose]();
    expect(passed.map(String).sort()).toEqual(batches.flat().map(String).sort());
  });
  expect(wasHeld).toBe(true);
});
