import { Dictionary, dataError, dictionaryVector, valuesOf, vectorOf } from "@millrace/core";
import {
  boundariesBelow,
  concat,
  countsAsIntegers,
  createArena,
  exactSums,
  fillValues,
  flatten,
  hashValues,
  intoFloatCounts,
  KeyFilter,
  KeyTable,
  kernelsOf,
  mapScalarRows,
  mergeSums,
  NO_SUMS,
  rankOrder,
  rescaleValues,
  slice,
  sortOrder,
  take,
} from "@millrace/kernels";
import fc from "fast-check";
import { describe, expect, test } from "vitest";

const arena = createArena(64 << 20);

/** Checks a property with a scope that is full of old bytes, as a real one is. */
function check(arbitraries, predicate, numRuns = 60) {
  const property = fc.property(...arbitraries, (...values) => {
    const scope = arena.open("test");
    scope.allocate(Uint8Array, 1 << 19).fill(0xa5);
    scope.reset();
    predicate(scope, ...values);
    scope[Symbol.dispose]();
  });
  fc.assert(property, { seed: 7, numRuns });
}

const PREFIX = "a-shared-prefix-that-is-long/";
const VALUES = {
  int32: fc.oneof(fc.integer(), fc.nat(9)),
  uint32: fc.nat(2 ** 31 - 1).map((value) => value * 2),
  int64: fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(0n, 9n)),
  uint64: fc.bigInt(0n, 2n ** 64n - 1n),
  float32: fc.float({ noNaN: true }).map((value) => value + 0),
  float64: fc.double({ noNaN: true }).map((value) => value + 0),
  string: fc.oneof(
    fc.string({ unit: "binary" }),
    fc.string({ unit: fc.constantFrom("\0", "a") }),
    fc.string({ maxLength: 2 }).map((end) => PREFIX + end),
  ),
};
const columnOf = (kind) => fc.array(fc.option(VALUES[kind]), { maxLength: 700, size: "max" });
const compare = (a, b) =>
  typeof a === "string" ? Buffer.compare(Buffer.from(a), Buffer.from(b)) : Number(a > b) - Number(a < b);

describe.each(Object.keys(VALUES))("%s", (kind) => {
  const type = { kind };

  test("sorts stably, with missing values last", () => {
    check([columnOf(kind), fc.boolean()], (scope, values, descending) => {
      const expected = [...values.keys()].sort((i, j) =>
        values[i] === null || values[j] === null
          ? (values[i] === null) - (values[j] === null)
          : compare(values[i], values[j]) * (descending ? -1 : 1),
      );
      expect([...sortOrder(scope, [{ values: vectorOf(scope, type, values), descending }])]).toEqual(expected);
    });
  });

  test.each([false, true])("numbers keys as a Map would, in a table for lookups: %s", (isForLookups) => {
    check(
      [fc.array(columnOf(kind), { maxLength: 4 }), columnOf(kind)],
      (scope, batches, wanted) => {
        const table = new KeyTable(arena, "test", type, isForLookups);
        const numbers = new Map();
        for (const batch of batches) {
          for (const value of batch) if (value !== null && !numbers.has(value)) numbers.set(value, numbers.size);
          expect([...table.intern(scope, vectorOf(scope, type, batch))]).toEqual(
            batch.map((value) => numbers.get(value) ?? -1),
          );
        }
        expect([...table.find(scope, vectorOf(scope, type, wanted))]).toEqual(
          wanted.map((value) => numbers.get(value) ?? -1),
        );
        expect(valuesOf(table.keys())).toEqual([...numbers.keys()]);
        table[Symbol.dispose]();
      },
      25,
    );
  });

  test("hashes listed keys when they are first probed, and then shows any that repeat", () => {
    check([columnOf(kind), columnOf(kind), fc.nat(700), fc.boolean()], (scope, given, wanted, cut, repeats) => {
      const present = given.filter((value) => value !== null);
      const distinct = [...new Set(present)];
      const listed = vectorOf(scope, type, repeats ? present : distinct);
      const table = KeyTable.unhashed(arena, "test", type);
      const middle = Math.min(cut, listed.length);
      for (const part of [slice(scope, listed, 0, middle), slice(scope, listed, middle, listed.length)])
        table.list(scope, part);
      expect(valuesOf(table.keys())).toEqual(valuesOf(listed));
      const found = [...table.find(scope, vectorOf(scope, type, [...wanted, ...distinct]))];
      expect(table.size < listed.length).toBe(distinct.length < listed.length);
      if (!repeats) expect(found).toEqual([...wanted, ...distinct].map((value) => distinct.indexOf(value)));
      table[Symbol.dispose]();
    });
  });

  test("ranks by descending count, and ties by key", () => {
    const count = fc.oneof(fc.nat(3), fc.integer({ min: 254, max: 257 }), fc.constantFrom(1000, 2 ** 40));
    const counted = fc.uniqueArray(fc.tuple(VALUES[kind], count), {
      selector: ([key]) => key,
      maxLength: 700,
      size: "max",
    });
    check(
      [counted],
      (scope, pairs) => {
        const keys = vectorOf(
          scope,
          type,
          pairs.map(([key]) => key),
        );
        const expected = [...pairs.keys()].sort(
          (i, j) => pairs[j][1] - pairs[i][1] || compare(pairs[i][0], pairs[j][0]),
        );
        expect([
          ...rankOrder(
            scope,
            keys,
            Float64Array.from(pairs, ([, times]) => times),
          ),
        ]).toEqual(expected);
      },
      25,
    );
  });

  test("lists survive slicing, joining and taking", () => {
    const lists = fc.array(fc.option(fc.array(fc.option(VALUES[kind]))), { minLength: 1 });
    check([lists, fc.nat()], (scope, values, cut) => {
      const whole = vectorOf(scope, { kind: "list", element: type }, values);
      const at = cut % values.length;
      const joined = concat(scope, [slice(scope, whole, 0, at), slice(scope, whole, at, values.length)]);
      expect(valuesOf(take(scope, joined, Int32Array.from(values.keys()).reverse()))).toEqual(values.toReversed());
    });
  });

  test("ranges of vectors are joined, whatever their layout and wherever they lie", () => {
    const scalar = fc.option(VALUES[kind]);
    const shapes = [
      [type, scalar],
      [{ kind: "list", element: type }, fc.option(fc.array(scalar))],
      [
        { kind: "struct", fields: [{ name: "a", type }] },
        fc.option(fc.record({ a: scalar }, { noNullPrototype: true })),
      ],
    ];
    const elsewhere = createArena(4 << 20).open("test");
    for (const [shape, value] of shapes) {
      const part = fc.tuple(fc.array(value), fc.nat(4), fc.nat(12), fc.constantFrom("here", "elsewhere", "dictionary"));
      check([fc.array(part, { minLength: 1 })], (scope, parts) => {
        const vectors = parts.map(([values, , , form]) => {
          const vector = vectorOf(form === "elsewhere" ? elsewhere : scope, shape, values);
          const isCoded = form === "dictionary" && shape === type;
          return isCoded ? dictionaryVector(Int32Array.from(values.keys()), new Dictionary(vector, scope)) : vector;
        });
        const starts = parts.map(([values, start]) => Math.min(values.length, start));
        const ends = parts.map(([values, start, rows]) => Math.min(values.length, start + rows));
        expect(valuesOf(concat(scope, vectors, { starts, ends }))).toEqual(
          vectors.flatMap((vector, at) => valuesOf(vector).slice(starts[at], ends[at])),
        );
      });
    }
  });
});

test.each([
  ["int32", (number) => number * 7919],
  ["int64", (number) => BigInt(number) << 32n],
  ["string", (number) => (number % 3 ? String(number) : PREFIX + number)],
])("a table of %s keeps its numbers as it grows large and dense", (kind, keyOf) => {
  const [scope, table] = [arena.open("test"), new KeyTable(arena, "test", { kind })];
  const keys = (length, pick) =>
    vectorOf(
      scope,
      { kind },
      Array.from({ length }, (_, at) => keyOf(pick(at))),
    );
  const count = 262_000;
  expect(
    table
      .intern(
        scope,
        keys(count, (at) => at),
      )
      .every((number, at) => number === at),
  ).toBe(true);
  const found = table.find(
    scope,
    keys(count, (at) => 2 * at),
  );
  expect(found.every((number, at) => number === (2 * at < count ? 2 * at : -1))).toBe(true);
  for (const held of [table, scope]) held[Symbol.dispose]();
});

describe.each([
  ["int32", (number) => number, [-(2 ** 31), 2 ** 31 - 1]],
  ["uint32", (number) => number + 2 ** 31, [0, 2 ** 32 - 1]],
  ["int64", (number) => BigInt(number) + 2n ** 40n, [-(2n ** 63n), 2n ** 63n - 1n, 5n]],
  ["uint64", (number) => BigInt.asUintN(64, BigInt(number)), [2n ** 63n, 2n ** 53n]],
  ["float64", (number) => number + 0, [0.5, -1e300, Number.POSITIVE_INFINITY, -(2 ** 63)]],
])("a table of %s keys in a narrow range", (kind, keyOf, outliers) => {
  const run = fc
    .tuple(
      fc.integer({ min: -3000, max: 3000 }),
      fc.nat(2500),
      fc.constantFrom(-1, 0, 1, 1, 3),
      fc.constantFrom(0, 2, 7),
    )
    .map(([first, length, step, nullEvery]) =>
      Array.from({ length }, (_, at) => (at % nullEvery === 1 ? null : keyOf(first + step * at))),
    );
  const strays = fc.array(fc.constantFrom(...outliers), { maxLength: 1 });
  const batch = fc.oneof(
    { arbitrary: run, weight: 5 },
    fc.tuple(run, strays, run).map((parts) => parts.flat()),
  );

  test.each([false, true])(
    "has the numbers of a Map, whether or not a later key is outside it (%s)",
    (isForLookups) => {
      check([fc.array(fc.tuple(batch, fc.boolean()), { maxLength: 6 }), batch], (scope, batches, others) => {
        const table = new KeyTable(arena, "test", { kind }, isForLookups);
        if (isForLookups) table.reserve(4000);
        const numbers = new Map();
        const numbered = (keys) => Int32Array.from(keys, (key) => numbers.get(key) ?? -1).join();
        const wanted = [...others, ...outliers];
        for (const [keys, isOptimised] of batches) {
          for (const key of keys) if (key !== null && !numbers.has(key)) numbers.set(key, numbers.size);
          expect(table.intern(scope, vectorOf(scope, { kind }, keys)).join()).toBe(numbered(keys));
          if (isOptimised) table.optimise();
          expect(table.find(scope, vectorOf(scope, { kind }, wanted)).join()).toBe(numbered(wanted));
        }
        expect(valuesOf(table.keys()).join()).toBe([...numbers.keys()].join());
        table[Symbol.dispose]();
      });
    },
  );
});

test("keys that the table's mix cannot tell apart stay distinct", () => {
  // A short key is mixed as its bytes plus a multiple of its length, so each of these collides with its twin.
  const twin = (length) => {
    const bytes = Buffer.alloc(8);
    bytes.writeBigUInt64LE(BigInt.asUintN(64, BigInt(length - 8) * 0x2545f4914f6cdd1dn));
    return bytes;
  };
  const keys = [Buffer.alloc(0), twin(0), Buffer.alloc(3), twin(3)];
  const [scope, table] = [arena.open("test"), new KeyTable(arena, "test", { kind: "binary" })];
  const vector = vectorOf(scope, { kind: "binary" }, keys);
  table.intern(scope, slice(scope, vector, 1, 4));
  expect([...table.find(scope, vector)]).toEqual([-1, 0, 1, 2]);
  for (const held of [table, scope]) held[Symbol.dispose]();
});

test("so do long keys, however many share a mix", () => {
  const twin = (first) => {
    const product = BigInt.asUintN(64, (16n ^ first) * 0x9fb21c651e98df25n);
    const state = BigInt.asUintN(64, product << 29n) | (product >> 35n);
    return new Uint8Array(BigUint64Array.of(first, BigInt.asUintN(64, -state * 0x2545f4914f6cdd1dn)).buffer);
  };
  const keys = Array.from({ length: 12 }, (_, at) => twin(BigInt(at)));
  const [scope, table] = [arena.open("test"), new KeyTable(arena, "test", { kind: "binary" })];
  const vector = vectorOf(scope, { kind: "binary" }, [null, ...keys]);
  for (const known of [1, 2, 11]) {
    table.intern(scope, slice(scope, vector, 1, 1 + known));
    expect([...table.find(scope, vector)]).toEqual([-1, ...keys.map((_, at) => (at < known ? at : -1))]);
  }
  for (const held of [table, scope]) held[Symbol.dispose]();
});

test("a dictionary that is spelt out has a mask only if a row uses its missing entry", () => {
  const scope = arena.open("test");
  const dictionary = new Dictionary(vectorOf(scope, { kind: "string" }, ["a", null, "b"]), scope);
  const indices = scope.allocate(Int32Array, 1001).fill(2);
  const spelt = () => flatten(scope, dictionaryVector(indices, dictionary));
  expect(spelt().valid).toBeNull();
  indices[1000] = 1;
  expect(valuesOf(spelt())).toEqual([...Array(1000).fill("b"), null]);
  scope[Symbol.dispose]();
});

test("a function of rows runs on a dictionary's entries, unless it refuses one that no row need use", () => {
  const scope = arena.open("test");
  const type = { kind: "int32" };
  const seen = [];
  const refusingNegatives = (_scope, [vector]) => {
    seen.push(vector.length);
    if (vector.values.some((value) => value < 0)) throw dataError("A value is negative.");
    return [vector];
  };
  const map = (entries, indices) => {
    const dictionary = new Dictionary(vectorOf(scope, type, entries), scope);
    const column = dictionaryVector(scope.copy(Int32Array, Int32Array.from(indices)), dictionary);
    return valuesOf(mapScalarRows(scope, [column], refusingNegatives)[0]);
  };
  expect(map([5, 6], [1, 1, 0])).toEqual([6, 6, 5]);
  expect(map([5, -6], [0, 0, 0])).toEqual([5, 5, 5]);
  expect(seen).toEqual([2, 2, 3]);
  expect(() => map([5, -6], [0, 1])).toThrow("negative");
  scope[Symbol.dispose]();
});

test("the hash has its published values, at every integer width", () => {
  const scope = arena.open("test");
  const hashes = (kind, values) => [...hashValues(scope, vectorOf(scope, { kind }, values))];
  for (const kind of ["int8", "int32", "uint32", "int64"])
    expect(hashes(kind, [10, 120, 30])).toEqual([2364450549, 422619251, 3353446420]);
  expect(hashes("string", ["hello world", "", null])).toEqual([4241098952, 0x9e3779b9, 0x9e3779b8]);
  expect(hashes("int8", [-1])).toEqual(hashes("int64", [-1n]));
  expect(hashes("float32", [-0, 0.5])).toEqual(hashes("float64", [0, 0.5]));
});

test.each(["int32", "uint32", "float32", "float64"])("%s is filled and rescaled at any length and offset", (kind) => {
  check(
    [fc.array(fc.option(VALUES[kind]), { maxLength: 40 }), VALUES[kind], fc.nat(3)],
    (scope, all, fill, skipped) => {
      const start = Math.min(skipped, all.length);
      const expected = all.slice(start).map((value) => value ?? fill);
      const filled = fillValues(scope, slice(scope, vectorOf(scope, { kind }, all), start, all.length), fill);
      expect(valuesOf(filled)).toEqual(expected);
      const rescaled = (to) => valuesOf(rescaleValues(scope, filled, { value: 0.3 }, 1.7, { kind: to }));
      expect(rescaled("float64")).toEqual(expected.map((value) => (value - 0.3) / 1.7));
      expect(rescaled("float32")).toEqual(expected.map((value) => Math.fround((value - 0.3) / 1.7)));
    },
  );
});

test("counts become integers and floats exactly, on both sides of 2^52", () => {
  const counts = fc.oneof(fc.maxSafeNat(), fc.constantFrom(0, 1, 2 ** 52 - 1, 2 ** 52, 2 ** 52 + 1));
  check([fc.array(counts)], (scope, values) => {
    const integers = countsAsIntegers(scope, vectorOf(scope, { kind: "float64" }, values));
    expect(valuesOf(integers)).toEqual(values.map(BigInt));
    expect(valuesOf(intoFloatCounts(scope, integers.values))).toEqual(values);
  });
});

test.each([
  ["float32", 100],
  ["float64", 1000],
  ["int32", 31],
])("long runs of %s have the sums that their values have one by one", (kind, mostPower) => {
  const odd = fc.constantFrom(0, -0, 5e-324, 2 ** -140, 1e-9, 1e30, Number.POSITIVE_INFINITY);
  const shape = fc.record({
    power: fc.oneof(fc.integer({ min: -70, max: 105 }), fc.integer({ min: -mostPower, max: mostPower })),
    spread: fc.constantFrom(0, 4, 12, 18, 30),
    missing: fc.constantFrom(0, 0.1, 1),
    odds: fc.array(fc.tuple(fc.nat(4200), odd), { maxLength: 3 }),
  });
  check([shape, fc.nat()], (scope, { power, spread, missing, odds }, seed) => {
    const random = () => {
      seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
      return seed / 2 ** 32;
    };
    const draw = () => (spread > 0 ? 2 * random() - 1 : 1 - 2 ** -24) * 2 ** (power - spread * random());
    const values = Array.from({ length: 4201 }, () => (random() < missing ? null : draw()));
    for (const [row, value] of odds) values[row] = value;
    const stored = kind === "int32" ? values.map((value) => value && value | 0) : values;
    const vector = vectorOf(scope, { kind }, stored);
    for (const [row, value] of values.entries()) if (value === null) vector.values[row] = Number.NaN;
    const inLowestTerms = (sums) => mergeSums(sums, { ...NO_SUMS, exponent: -1076 });
    const oneByOne = exactSums(scope, vector, new Uint32Array(values.length).fill(1));
    expect(inLowestTerms(exactSums(scope, vector, null))).toEqual(inLowestTerms(oneByOne));
  });
});

test("sums and squares are exact", () => {
  const terms = fc.array(fc.tuple(VALUES.int64, fc.integer({ min: 1, max: 2 ** 24 })), { maxLength: 100 });
  check([terms], (scope, pairs) => {
    const sums = exactSums(
      scope,
      vectorOf(
        scope,
        { kind: "int64" },
        pairs.map(([value]) => value),
      ),
      Uint32Array.from(pairs, ([, weight]) => weight),
    );
    expect(sums.sum).toBe(pairs.reduce((sum, [value, weight]) => sum + value * BigInt(weight), 0n));
    expect(sums.squares).toBe(pairs.reduce((sum, [value, weight]) => sum + value * value * BigInt(weight), 0n));
  });
  const scope = arena.open("test");
  const { sum, exponent } = exactSums(scope, vectorOf(scope, { kind: "float64" }, [1e300, 0.375, -1e300]), null);
  expect(Number(sum) * 2 ** exponent).toBe(0.375);
});

test.each(["float32", "float64"])("the sums and squares of any %s are exact", (kind) => {
  /** In units of 2^-1076. Doubling is exact, so a fraction is doubled until it is whole. */
  const exact = (value, shift = 1076n) =>
    Number.isInteger(value) ? BigInt(value) << shift : exact(2 * value, shift - 1n);
  const terms = fc.array(fc.tuple(VALUES[kind], fc.integer({ min: 1, max: 2 ** 24 })), { maxLength: 40 });
  check([terms], (scope, pairs) => {
    const values = vectorOf(
      scope,
      { kind },
      pairs.map(([value]) => value),
    );
    const { sum, squares, exponent, infinite } = exactSums(
      scope,
      values,
      Uint32Array.from(pairs, ([, weight]) => weight),
    );
    const finite = pairs.filter(([value]) => Number.isFinite(value));
    const total = (power) => finite.reduce((all, [value, weight]) => all + exact(value) ** power * BigInt(weight), 0n);
    const shift = BigInt(exponent + 1076);
    expect([sum << shift, squares << (2n * shift), infinite]).toEqual([
      total(1n),
      total(2n),
      finite.length < pairs.length,
    ]);
  });
});

test.each(["int32", "int64", "float32", "float64"])(
  "%s values are placed among many boundaries as a scan would",
  (kind) => {
    const pool = fc.array(fc.oneof(VALUES[kind], fc.nat(40).map(kind === "int64" ? BigInt : Number)), {
      minLength: 1,
      maxLength: 90,
      size: "max",
    });
    check([pool, fc.array(VALUES[kind])], (scope, bounds, others) => {
      const boundaries = Float64Array.from(bounds, Number).sort();
      const drawn = [...bounds, ...others];
      const values = Array.from({ length: 1501 }, (_, row) => drawn[row % drawn.length]);
      expect([...boundariesBelow(scope, vectorOf(scope, { kind }, values), boundaries).values]).toEqual(
        values.map((value) => boundaries.findLastIndex((boundary) => boundary <= Number(value)) + 1),
      );
    });
  },
);

test("runs of every bit width decode to what was encoded, in any batches", () => {
  const runs = fc.array(fc.tuple(fc.nat(2 ** 31 - 2), fc.constantFrom(1, 1, 1, 1, 9, 100)), {
    minLength: 1,
    maxLength: 200,
    size: "max",
  });
  check(
    [runs, fc.integer({ min: 1, max: 31 }), fc.nat()],
    (scope, pairs, width, cut) => {
      const values = scope.copy(
        Int32Array,
        Int32Array.from(pairs.flatMap(([value, times]) => Array(times).fill(value % 2 ** width))),
      );
      const [bytes, decoded, state] = [
        scope.allocate(Uint8Array, 5 * values.length + 64),
        scope.allocate(Int32Array, values.length),
        scope.zeros(Uint32Array, 7),
      ];
      const kernels = kernelsOf(scope);
      state.set([
        bytes.byteOffset,
        bytes.byteOffset + kernels.encodeHybrid(values.byteOffset, values.length, width, bytes.byteOffset),
        width,
      ]);
      const first = cut % values.length;
      expect(kernels.decodeHybrid(state.byteOffset, first, 2 ** width, decoded.byteOffset)).toBe(0);
      expect(
        kernels.decodeHybrid(state.byteOffset, values.length - first, 2 ** width, decoded.byteOffset + 4 * first),
      ).toBe(0);
      expect(decoded.every((value, at) => value === values[at])).toBe(true);
    },
    400,
  );
});

test.each(["int32", "uint32", "float32", "int64"])("thousands of %s keys with one count are ranked by key", (kind) => {
  const scope = arena.open("test");
  const numbers = Array.from({ length: 9000 }, (_, at) => (Math.imul(at, 0x9e3779b1) >> 8) * 256);
  const keys = numbers.map({ uint32: (key) => key >>> 0, int64: BigInt }[kind] ?? Number);
  const counts = Float64Array.from(keys, (_, at) => [1, 2, 300][at % 3]);
  const expected = [...keys.keys()].sort((i, j) => counts[j] - counts[i] || Number(keys[i] - keys[j]));
  expect([...rankOrder(scope, vectorOf(scope, { kind }, keys), counts)]).toEqual(expected);
  scope[Symbol.dispose]();
});

test.each([
  ["int32", (n) => 3 * n],
  ["int64", (n) => BigInt(n) << 32n],
  ["string", (n) => `${"k".repeat(n % 20)}${n}`],
])("a filter of %s keys passes all of them, and under one in a hundred of others", (kind, keyOf) => {
  const scope = createArena(2 ** 24).open("test");
  const keys = (count) =>
    vectorOf(
      scope,
      { kind },
      Array.from({ length: count }, (_, n) => keyOf(n)),
    );
  const passed = new KeyFilter(scope, keys(10_001)).candidates(scope, keys(60_000));
  expect(passed[10_000]).toBe(10_000);
  expect(passed.length - 10_001).toBeLessThan(500);
});
