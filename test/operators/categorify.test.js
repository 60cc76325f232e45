import { existsSync } from "node:fs";
import { categorify, Dataset, dropLowCardinality, hashBucket, hashedCross, select, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { parquet, query } from "../support/duckdb.js";
import { publicData, workspace } from "../support/files.js";
import { runWorkflow } from "../support/jobs.js";
import { expectRefusal, run, runSpec, table } from "./support.js";

const PAIRS = { a: "['x', 'x', 'y', 'x', NULL, NULL]", b: "[1, 1, 2, NULL, 2, NULL]" };

test("ties follow the values' order in a vocabulary of any size", async () => {
  const { output } = await run(categorify(), "SELECT (i * 37) % 100 AS k FROM range(100) t(i)", { k: "[0, 17, 99]" });
  expect(output.k).toEqual([3, 20, 102]);
});

test("missing lists, elements and columns are encoded, with buckets too", async () => {
  const fit = { tags: "[['b', NULL, 'a', 'b'], NULL, []]", none: "[NULL, NULL, NULL]::INT[]", n: "[1, 1, 2]" };
  const apply = { tags: "[['b', NULL, 'hello world'], NULL, []]", none: "[10, NULL, 120]", n: "[NULL, 2, 1]" };
  const { output } = await run(categorify({ numBuckets: 5 }), fit, apply);
  expect(output).toEqual({ tags: [[7, 1, 2 + (4241098952 % 5)], null, []], none: [6, 1, 3], n: [1, 8, 7] });
});

describe("joint", () => {
  test("lists and scalars of different widths share summed counts, and every bucket is used", async () => {
    const fit = { a: "[1, 2, 2]::TINYINT[]", b: "[[1, 1], [3], []]::BIGINT[][]" };
    const apply = { a: "[1, 10, 120]", b: "[[3, 2], [30], []]" };
    const { output, schema } = await run(categorify({ numBuckets: { a: 5, b: 5 } }), fit, apply, [["a", "b"]]);
    expect(output).toEqual({ a: [7, 6, 3], b: [[9, 8], [2], []] });
    expect(schema.b.properties.domain).toEqual({ min: 0, max: 9, name: "a_b" });
  });

  test("the group remains for the next operator", async () => {
    const ops = [categorify(), hashedCross({ numBuckets: 4 })];
    const { output } = await run(ops, { a: "[1]", b: "[2]", c: "[3]", d: "[4]" }, undefined, ["c", ["b", "a"], "d"]);
    expect(Object.keys(output)).toEqual(["c_X_d", "b_X_a"]);
  });
});

describe("combo", () => {
  test("ranks tuples by count under any nameSep, and only an all-missing one is missing", async () => {
    const combo = categorify({ encodeType: "combo", nameSep: "+" });
    const { output, workflow } = await run(combo, PAIRS, undefined, [["a", "b"], "b"]);
    expect(output).toEqual({ "a+b": [3, 3, 5, 4, 6, 1], b: [3, 3, 4, 1, 4, 1] });
    await workflow.prepare();
    expect(workflow.inverse("a+b", 4)).toEqual(["x", null]);
  });

  test("wider integers find their tuples, and an unknown tuple takes the bucket of its cross", async () => {
    const apply = { a: "['y', 'new', 'new', NULL]", b: "[2, 7, NULL, 9]::BIGINT[]" };
    const { output } = await run(categorify({ encodeType: "combo", numBuckets: 1000 }), PAIRS, apply, [["a", "b"]]);
    const crossed = await run(hashedCross({ numBuckets: 1000 }), apply);
    expect(output.a_b).toEqual([1004, ...crossed.output.a_X_b.slice(1).map((bucket) => 2 + bucket)]);
  });
});

describe("vocabs", () => {
  const apply = { a: "['y', 'z', 'x', NULL]", b: "[9007199254740993, 9007199254740992, 1000, 1]" };

  test("entries keep their order and are not trimmed", async () => {
    const vocabs = { a: ["z", "y"], b: [1000, 9007199254740993n] };
    const { output } = await run(categorify({ vocabs, maxSize: 4 }), PAIRS, apply);
    expect(output).toEqual({ a: [4, 3, 2, 1], b: [4, 2, 3, 2] });
  });

  test("come from a file", async () => {
    const { output } = await run(categorify({ vocabs: { a: await table({ word: "['z', 'y']" }) } }), PAIRS, apply);
    expect(output).toEqual({ a: [4, 3, 2, 1], b: [2, 2, 2, 3] });
  });

  test("a file may have wider integers than the column, as a list may", async () => {
    const vocabs = { b: await table({ b: "[1000, 9007199254740993]" }) };
    expect((await run(categorify({ vocabs }), PAIRS, apply, ["b"])).output).toEqual({ b: [4, 2, 3, 2] });
  });

  test("a file of another kind of value is refused at planning", async () => {
    const vocabs = { b: await table({ day: "[DATE '1970-01-02']" }) };
    await expectRefusal(() => run(categorify({ vocabs }), PAIRS), "usage", /type int32, but "day" in .* is date/);
  });
});

describe("keepCounts", () => {
  const days = [
    { a: "['p', 'p', 'q', 'r']", b: "['x', 'x', NULL, 's']", list: "[['t'], [NULL], NULL, []]" },
    { a: "['q']", b: "[NULL]::VARCHAR[]", list: "[['r']]" },
    { a: "['t']", b: "['u']", list: "[['u']]" },
  ];

  test.each([
    ["a joint group with lists", ["a", "list"], {}, ["p", "q", "r", "t"]],
    [
      "a combo",
      ["a", "b"],
      { encodeType: "combo" },
      [
        ["p", "x"],
        ["q", null],
      ],
    ],
  ])("the counts of %s add up over saves and updates", async (_name, group, options, values) => {
    const at = workspace();
    let workflow = new Workflow(select(group).pipe(categorify({ freqThreshold: 2, keepCounts: true, ...options })));
    for (const [day, rows] of days.entries()) {
      await workflow[day === 0 ? "fit" : "update"](await Dataset.open(await table(rows)));
      await workflow.save(at(`day-${day}`));
      await workflow.dispose();
      workflow = await Workflow.load(at(`day-${day}`));
    }
    const vocabulary = await workflow.vocabulary(workflow.outputSchema[0].name);
    await workflow.dispose();
    expect(vocabulary).toMatchObject({ values, counts: values.map(() => 2) });
  });
});

describe("singleTable", () => {
  const fit = { a: "[1, 2, 2]", b: "['p', 'q', 'r']" };
  const apply = { a: "[1, 10, NULL]", b: "['r', 'hello world', NULL]" };

  test("missing and unknown keep their ids, and the domain covers the shifted ones", async () => {
    const { output, schema } = await run(categorify({ singleTable: true }), fit, apply);
    expect(output).toEqual({ a: [4, 2, 1], b: [7, 2, 1] });
    expect(schema.b.properties.domain.max).toBe(7);
  });

  test("known ids stay clear of another column's buckets", async () => {
    const { output } = await run(categorify({ singleTable: true, numBuckets: { a: 1, b: 5 } }), fit, apply);
    expect(output).toEqual({ a: [8, 2, 1], b: [11, 4, 1] });
  });

  test("a dtype is judged by the shifted ids", () =>
    expectRefusal(
      () => run(categorify({ singleTable: true, dtype: "int8" }), "SELECT i AS a, i AS b FROM range(100) t(i)"),
      "usage",
      /ids of "b" reach 202/,
    ));
});

test.each([
  [{ maxSize: 5, freqThreshold: 2 }, ["a"], /both freqThreshold and maxSize/],
  [{ maxSize: 5, numBuckets: 4 }, ["a"], /6 ids are reserved/],
  [{ numBuckets: 0 }, ["a"], /numBuckets/],
  [{ maxSize: { a: 5 } }, ["a", "b"], /no entry for "b"/],
  [{ maxSize: { b: 5, c: 6 } }, [["b", "c"]], /differ in maxSize/],
  [{ vocabs: { a: ["x"] }, encodeType: "combo" }, ["a"], /vocabs cannot be used with combo/],
  [{ vocabs: { a: ["x", "x"] } }, ["a"], /"x".*distinct/s],
  [{ vocabs: { b: ["x"] } }, ["b"], /"x", which is not a value of type int32/],
  [{ vocabs: { aa: ["x"] } }, ["a"], /"aa", which is not selected/],
  [{}, [["a", "b"]], /cannot share a vocabulary/],
  [{}, [["b", "c"], "b"], /one joint group only/],
  [{}, [["b", "c"], "b_c"], /Two vocabularies would be named "b_c"/],
  [{ encodeType: "combo" }, [["a", "list"]], /"list" is list<int32>, but this needs scalars/],
])("refuses %j on %j", (options, columns, message) => {
  const data = { a: "['x']", b: "[1]", c: "[1]", b_c: "[1]", list: "[[1]]" };
  return expectRefusal(async () => run(categorify(options), data, undefined, columns), "usage", message);
});

describe("hashing", () => {
  test("gives the published values, whatever the row or the width, in lists too", async () => {
    const data = {
      narrow: "[10, 120, 10]::TINYINT[]",
      wide: "[10, 120, NULL]::BIGINT[]",
      list: "[['hello world'], [], NULL]",
    };
    const { output, schema } = await run(hashBucket({ numBuckets: 2 ** 31 }), data);
    const [ten, other, text, missing] = [2364450549, 422619251, 4241098952, 0x9e3779b8].map((hash) => hash % 2 ** 31);
    expect(output).toEqual({ narrow: [ten, other, ten], wide: [ten, other, missing], list: [[text], [], null] });
    expect(schema.wide.properties.domain).toEqual({ min: 0, max: 2 ** 31 - 1 });
  });

  test("each group is a cross of its own, in which order matters", async () => {
    const groups = [
      ["a", "b"],
      ["b", "a"],
    ];
    const { output } = await run(hashedCross({ numBuckets: 10 ** 6 }), { a: "[1, 2]", b: "[2, 1]" }, undefined, groups);
    expect(output.a_X_b[0]).not.toBe(output.a_X_b[1]);
    expect(output.b_X_a).toEqual(output.a_X_b.toReversed());
  });
});

test("DropLowCardinality keeps what is not categorical, and a branch may lose every column", async () => {
  const data = { one: "[1, 1]", two: "[1, 2]", x: "[0.5, 0.5]::DOUBLE[]" };
  const branches = [
    { columns: ["one"], ops: [categorify(), dropLowCardinality(), hashedCross({ numBuckets: 2 })] },
    { columns: ["two"], ops: [categorify()] },
    { columns: ["x"] },
  ];
  expect((await runSpec({ branches, after: [dropLowCardinality()] }, data)).output).toEqual({
    two: [3, 4],
    x: [0.5, 0.5],
  });
});

test.skipIf(!existsSync(publicData("../nvtabular-saved")))(
  "NVTabular's own vocabulary files give its ids",
  async () => {
    const saved = (...path) => publicData("../nvtabular-saved", ...path);
    const vocabs = Object.fromEntries(
      ["C1", "C2"].map((name) => [name, saved(`stats/categories/unique.${name}.parquet`)]),
    );
    const spec = { branches: [{ columns: ["C1", "C2"], ops: [categorify({ vocabs })] }] };
    const { rows } = await runWorkflow(spec, saved("apply.parquet"));
    expect(rows).toEqual(await query(`SELECT C1, C2 FROM ${parquet(saved("expected.parquet"))}`));
  },
);
