import * as millrace from "millrace";
import { describe, expect, test } from "vitest";
import { expectRefusal, run } from "./support.js";

const { addMetadata, addTags, dataStats, derive, dropna, filter, listSlice, rename, tagAsItemID, valueCount } =
  millrace;
const { categorify, dropLowCardinality, normalizeMinMax } = millrace;

describe("ListSlice", () => {
  const data = { v: "[[1, 2, 3, 4, NULL], [1], [], NULL]" };

  test.each([
    [{ start: 2, pad: true, padValue: -1 }, [[1, 2], [1, -1], [-1, -1], null], { min: 2, max: 2 }],
    [{ start: -2 }, [[4, null], [1], [], null], { min: 0, max: 2 }],
    [{ start: -3, end: 4, pad: true }, [[3, 4, 0], [1, 0, 0], [0, 0, 0], null], { min: 3, max: 3 }],
    [{ start: -4, end: -2 }, [[2, 3], [], [], null], { min: 0, max: 2 }],
    [{ start: 1, end: -1 }, [[2, 3, 4], [], [], null], undefined],
    [{ start: 3, end: 1 }, [[], [], [], null], { min: 0, max: 0 }],
  ])("%j", async (options, lists, counts) => {
    const { output, schema } = await run(listSlice(options), data);
    expect([output.v, schema.v.properties.value_count, schema.v.tags]).toEqual([lists, counts, ["list"]]);
  });

  test("pads strings", async () => {
    const { output } = await run(listSlice({ start: 2, pad: true, padValue: "" }), { v: "[['a'], ['a', 'b', 'a']]" });
    expect(output.v).toEqual([
      ["a", ""],
      ["a", "b"],
    ]);
  });
});

test("Dropna drops nulls and NaN, but not empty strings or lists with gaps", async () => {
  const data = {
    x: "['1', 'NaN', '3', '4', '5']::DOUBLE[]",
    s: "['', 'a', NULL, 'b', 'c']",
    v: "[[NULL], [1], [1], NULL, []]",
  };
  expect((await run(dropna(), data)).output).toEqual({ x: [1, 5], s: ["", "c"], v: [[null], []] });
});

test("Filter reads a column that is not selected, after an earlier Filter too", async () => {
  const ops = [filter({ where: "a > 1" }), filter({ where: "b <> 'y'" })];
  const { output } = await run(ops, { a: "[1, 2, 3, 4]", b: "['x', 'y', 'z', NULL]" }, undefined, ["a"]);
  expect(output).toEqual({ a: [3] });
});

test("a value that only filtered rows hold causes no error", async () => {
  const ops = [filter({ where: "s <> 'n/a'" }), derive({ expr: "x::INT + 1" })];
  const { output } = await run(ops, "SELECT ['1', 'n/a'][1 + i % 2] AS s FROM range(200) t(i)");
  expect(output.s).toEqual(Array(100).fill(2));
});

test("Filter may keep no rows", async () => {
  expect((await run([filter({ where: "false" }), millrace.categorify()], { a: "[1]" })).output).toEqual({ a: [] });
});

test("Derive makes lists that other operators take", async () => {
  const ops = [derive({ expr: "string_split(x, '|')" }), millrace.categorify(), valueCount()];
  const { output, schema } = await run(ops, { genres: "['b|a', 'b', NULL]" });
  expect([output.genres, schema.genres.properties.value_count]).toEqual([[[3, 4], [3], null], { min: 1, max: 2 }]);
});

test("ValueCount leaves scalars alone", async () => {
  expect((await run(valueCount(), { a: "[1]" })).schema.a).toEqual({
    name: "a",
    type: { kind: "int32" },
    tags: [],
    properties: {},
  });
});

test("DataStats describes numbers, and the lengths of strings and lists", async () => {
  const { schema } = await run(dataStats(), {
    n: "[1, 3, 5, NULL]",
    s: "['é', 'é', '日本語x', NULL]",
    v: "[[1, 1], [], NULL, NULL]",
  });
  expect(Object.values(schema).map(({ properties }) => properties.data_stats)).toEqual([
    { type: "int32", null_share: 0.25, distinct_count: 3, min: 1, max: 5, mean: 3, std: 2 },
    { type: "string", null_share: 0.25, distinct_count: 2, min: 1, max: 4, mean: 2, std: Math.sqrt(3) },
    { type: "list<int32>", null_share: 0.5, distinct_count: 1, min: 0, max: 2, mean: 1, std: Math.SQRT2 },
  ]);
});

test("tags displace those that they contradict, and survive renaming", async () => {
  const ops = [
    tagAsItemID(),
    addMetadata({ tags: ["categorical"], properties: { unit: "kg" } }),
    addTags({ tags: "continuous" }),
    rename({ postfix: "_2", name: "b" }),
  ];
  expect((await run(ops, { a: "[1]" })).schema.a_2).toMatchObject({
    tags: ["item", "continuous"],
    properties: { unit: "kg" },
  });
});

test.each([
  [{ op: "Rename", name: "z" }, /name is for a single column/],
  [{ op: "Rename" }, /give postfix or name/],
  [{ op: "ListSlice", start: 1 }, /"n" is int32, but this needs lists/],
  [{ op: "ListSlice", start: 0, pad: true }, /fix the width/],
  [{ op: "Filter", where: "n + 1" }, /must be a condition/],
  [{ op: "LogOp" }, /"s" is string, but this needs numbers/],
  [{ op: "FillMedian" }, /"s" is string/],
  [{ op: "HashBucket" }, /numBuckets/],
  [{ op: "Dropna", how: "all" }, /"how" is not an option/],
  [{ op: "AddProperties", properties: { domain: 3 } }, /properties.domain/],
])("refuses %j", (op, message) => expectRefusal(() => run(op, { n: "[1]", s: "['a']" }), "usage", message));

describe("Rename to one name, after DropLowCardinality", () => {
  const data = { flat: "['a', 'a', 'a']", item: "['x', 'y', 'y']", user: "[7, 8, 9]" };
  const ops = [categorify(), dropLowCardinality(), rename({ name: "id" }), normalizeMinMax()];

  test("names whichever column is left, and fits later operators on it", async () => {
    expect((await run(ops, data, data, ["flat", "item"])).output).toEqual({ id: [1, 0, 0] });
  });

  test("is refused if several are left", () =>
    expectRefusal(() => run(ops, data), "usage", /single column, but "item", "user" are selected/));
});
