// The kernels that read cells of text, against the code that defines what each spelling means.
import { MiB, valuesOf } from "@millrace/core";
import { createArena } from "@millrace/kernels";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { jsonLinesParser, spell, TextWindow } from "../dist/text/index.js";
import { quickLineReader } from "../dist/text/json-cells.js";
import { parseFixed } from "../dist/text/parse-column.js";

const arena = createArena(64 * MiB);
const scope = arena.open("the test");
const check = (property, numRuns = 300) => fc.assert(property, { seed: 7, numRuns });
const joined = (...parts) =>
  fc.tuple(...parts.map((part) => (Array.isArray(part) ? fc.constantFrom(...part) : part))).map((all) => all.join(""));
const digits = (least, most) =>
  fc.string({ unit: fc.constantFrom(..."0123456789"), minLength: least, maxLength: most });
const field = (most) => joined(["", "", "0"], fc.integer({ min: 0, max: most }));

/** The kernel's value for each text, or undefined where it leaves the cell to `spell`. */
function byKernel(texts, reading, takesLoose) {
  scope.reset();
  const text = scope.copy(Uint8Array, Buffer.from(texts.join("")));
  const cells = scope.allocate(Uint32Array, 2 * texts.length);
  let start = 0;
  for (const [row, each] of texts.entries()) {
    cells.set([start, each.length], 2 * row);
    start += each.length;
  }
  const odd = new Set();
  const readOdd = (row) => odd.add(row) && { value: null };
  const parsed = parseFixed(scope, [text.byteOffset, cells.byteOffset, texts.length], reading, { takesLoose, readOdd });
  return valuesOf(parsed).map((value, row) => (odd.has(row) ? undefined : value));
}

function agreesWithSpell(cell, reading, leastShare) {
  let [taken, all] = [0, 0];
  const property = fc.property(fc.array(cell, { minLength: 20 }), fc.boolean(), (texts, takesLoose) => {
    for (const [row, value] of byKernel(texts, reading, takesLoose).entries()) {
      all++;
      if (value === undefined) continue;
      taken++;
      const spelt = spell(texts[row], reading);
      expect([texts[row], value]).toEqual([texts[row], spelt?.isLoose && !takesLoose ? "loose" : spelt?.value]);
    }
  });
  check(property, 150);
  expect(taken / all).toBeGreaterThan(leastShare);
}

describe("a cell that the kernel takes means what it does to `spell`", () => {
  const FLOAT = { type: { kind: "float64" } };

  test("floats of every size, as programs print them", () => {
    const floats = fc.double({ noNaN: true, min: -1e260, max: 1e260 }).filter((x) => Math.abs(x) > 1e-260);
    const printed = floats.chain((x) => fc.constantFrom(x.toExponential(), x.toExponential(18), x.toExponential(6)));
    agreesWithSpell(printed, FLOAT, 0.95);
  });

  test("digits, points and exponents in any order", () => {
    const exponent = joined(["e", "E"], ["", "-", "+"], digits(0, 4));
    const cell = joined(
      ["", "-", "+"],
      digits(0, 18),
      ["", ".", "."],
      digits(0, 20),
      fc.oneof(fc.constant(""), exponent),
    );
    agreesWithSpell(cell, FLOAT, 0.1);
  });

  test.each([".", ","])("floats without an exponent, with the mark %s", (mark) => {
    const sized = fc.tuple(fc.integer(), fc.integer({ min: -15, max: 5 })).map(([n, power]) => (n / 7) * 10 ** power);
    const printed = sized.chain((x) => fc.constantFrom(String(x), x.toFixed(0), x.toFixed(2), x.toPrecision(19)));
    const reading = { ...FLOAT, notation: { decimalComma: mark === "," } };
    agreesWithSpell(
      printed.map((text) => text.replace(".", mark)),
      reading,
      0.95,
    );
  });

  test("floats next to halfway between two others", () => {
    // From 2^50 on, floats are a quarter apart.
    const whole = fc.bigInt(2n ** 50n, 2n ** 51n - 1n);
    agreesWithSpell(joined(whole, [".124", ".125", ".126", ".374", ".375", ".376"]), FLOAT, 0.3);
  });

  test.each(["int64", "uint64"])("%s, of any length and at the ends of its range", (kind) => {
    const nearEnd = fc
      .tuple(fc.constantFrom(2n ** 63n, 2n ** 64n, 2n ** 65n, 10n ** 16n, 10n ** 19n), fc.bigInt(-2n, 2n))
      .map(([end, step]) => end + step);
    const magnitude = fc.oneof(digits(0, 34), digits(14, 21), nearEnd);
    agreesWithSpell(joined(["", "", "-"], magnitude, ["", "", "", ".", ".00", ".5", "x"]), { type: { kind } }, 0.2);
  });

  test("a bad exponent after any number of zeros", () => {
    expect(byKernel([`0.${"0".repeat(9998)}1exyz`], FLOAT, true)).toEqual([undefined]);
  });

  test("truth values", () => {
    const words = [
      "true",
      "FALSE",
      "Yes",
      "no",
      "T",
      "f",
      "y",
      "N",
      "1",
      "0",
      "on",
      "tru",
      "truee",
      "2",
      "TRUE\x00",
      "\x14",
    ];
    agreesWithSpell(fc.constantFrom(...words), { type: { kind: "bool" } }, 0.4);
  });

  const day = fc.constantFrom("-", "/", ".", ",").chain((mark) => {
    const [year, short] = [["2024", "1999", "2200", "1650", "24"], field(14)];
    return fc.oneof(
      joined(year, [mark], short, [mark], field(32)),
      joined(short, [mark], short, [mark, mark, "-"], year),
    );
  });
  const seconds = fc.oneof(fc.constant(""), joined([":"], digits(2, 2), ["", "", ".", ".5", ".123456", ".1234567891"]));
  const ending = ["", "", "", "Z", " PM", "am", " AM Z", "+01", "-0130", "+01:30", "+24", " "];
  const clock = joined([" ", "T"], field(25), [":"], ["00", "07", "59", "60", "5"], seconds, ending);
  const times = [
    { kind: "date" },
    { kind: "timestamp", unit: "us", utc: false },
    { kind: "timestamp", unit: "ns", utc: true },
  ];
  test.each(times.flatMap((type) => [undefined, "dmy", "mdy"].map((dateOrder) => [type, dateOrder])))(
    "%j in the order %s",
    (type, dateOrder) => agreesWithSpell(fc.oneof(day, joined(day, clock)), { type, notation: { dateOrder } }, 0.02),
  );
});

describe("JSON Lines", () => {
  const of = (kind) => ({ kind });
  const list = (element, size) => ({ kind: "list", element, size });
  const struct = (fields) => ({
    kind: "struct",
    fields: Object.entries(fields).map(([name, type]) => ({ name, type })),
  });
  const RECORD = struct({
    n: of("int64"),
    x: of("float64"),
    é: of("string"),
    b: of("bool"),
    l: list(list(of("int32"))),
    p: list(of("float32"), 2),
    s: struct({ 'a"': of("string"), r: list(struct({ u: of("uint64") })) }),
  });
  const columnsOf = (isGuessed) => [
    ...RECORD.fields.map((each) => ({ ...each, isGuessed })),
    { name: "t", type: { kind: "timestamp", unit: "us", utc: true }, isGuessed: false, aliases: ["time"] },
  ];

  const asPython = (text) =>
    text.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const quoted = (texts) =>
    fc.tuple(texts, fc.boolean()).map(([text, isAscii]) => (isAscii ? asPython : String)(JSON.stringify(text)));
  const isNoLongInteger = (x) => Math.abs(x) < 1e15 || !(Math.abs(x) < 1e21);
  const spaced = (text) => joined(["", "", " ", "\t "], text, ["", "", " "]);
  function textFor(type) {
    const within = (open, items, close) =>
      joined(
        [open],
        ["", " "],
        items.map((all) => all.join(",")),
        [close],
      );
    if (type.kind === "struct") {
      const members = type.fields.map((each) =>
        joined(spaced(quoted(fc.constant(each.name))), [":"], valueFor(each.type)),
      );
      return within(
        "{",
        fc.tuple(...members).chain((all) => fc.shuffledSubarray(all)),
        "}",
      );
    }
    if (type.kind === "list")
      return within("[", fc.array(valueFor(type.element), { minLength: type.size, maxLength: type.size ?? 3 }), "]");
    const string = quoted(fc.oneof(fc.string({ unit: "binary", maxLength: 20 }), fc.string({ maxLength: 40 })));
    const texts = {
      string,
      bool: fc.boolean(),
      int32: fc.oneof(fc.integer(), fc.constantFrom("1e3", "3.0", "-0")),
      int64: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
      uint64: fc.bigInt(0n, 2n ** 64n - 1n),
      float32: fc.float().filter(isNoLongInteger),
      float64: fc.double().filter(isNoLongInteger),
      timestamp: quoted(fc.constantFrom("2024-02-29T01:02:03Z", "2024-03-01 01:02:03.5+01:00", "2024-03-01", "", "NA")),
    };
    return texts[type.kind].map(String);
  }
  const valueFor = (type) => spaced(fc.oneof({ arbitrary: textFor(type), weight: 5 }, fc.constantFrom("null", "NaN")));
  const line = spaced(textFor({ kind: "struct", fields: columnsOf(true) }));

  /** Lines that end in a carriage return go to the general parser alone. */
  async function read(lines, lineEnd, columns) {
    let rest = Buffer.from(lines.join(lineEnd));
    const source = {
      async read(target) {
        const count = rest.copy(target);
        rest = rest.subarray(count);
        return count;
      },
      async [Symbol.asyncDispose]() {},
    };
    const window = new TextWindow(arena, source, 0, MiB);
    scope.reset();
    await window.fill();
    const isQuick = quickLineReader(scope, columns, MiB)(scope, window.bytes, true, window.bytes.length).columns;
    const parser = jsonLinesParser(scope, columns);
    const values = columns.map(() => []);
    try {
      while (!window.isDone) {
        const batch = parser.parse(scope, window, MiB);
        for (const [at, vector] of batch.columns.entries()) values[at].push(...valuesOf(vector));
        window.consume(batch.consumed);
      }
      return { isQuick: isQuick !== undefined, result: values };
    } catch (error) {
      return { isQuick: isQuick !== undefined, result: [error.linesBefore, error.message] };
    } finally {
      await window[Symbol.asyncDispose]();
    }
  }

  test("kernels read any well-formed lines, as the general parser does", async () => {
    const lines = fc.array(fc.oneof({ arbitrary: line, weight: 9 }, fc.constant(" ")), { minLength: 2, maxLength: 6 });
    await check(
      fc.asyncProperty(lines, fc.boolean(), async (some, isGuessed) => {
        const { result } = await read(some, "\r", columnsOf(isGuessed));
        expect(await read(some, "\r\n", columnsOf(isGuessed))).toEqual({ isQuick: true, result });
      }),
    );
  });

  test("damaged lines give the general parser's values, or its error", async () => {
    const inserted = fc.constantFrom("", ...'{}[]",:\\0-.e \x01', "\\ud800", '"n":1,', "null", "\u00a0");
    const damaged = fc
      .tuple(line, fc.nat(), fc.nat(2), inserted)
      .map(([text, at, cut, more]) => [...text].toSpliced(at % text.length, cut, more).join(""));
    await check(
      fc.asyncProperty(line, damaged, fc.boolean(), async (first, second, isGuessed) => {
        const [general, quick] = [
          await read([first, second, first], "\r", columnsOf(isGuessed)),
          await read([first, second, first], "\n", columnsOf(isGuessed)),
        ];
        expect(quick.result).toEqual(general.result);
      }),
      1000,
    );
  });

  test("a number means the same beside a long integer", async () => {
    const columns = ["n", "id"].map((name) => ({ name, type: of("int64"), isGuessed: true }));
    const { result } = await read(['{"n":1e3}', '{"n":1e3,"id":9007199254740993}'], "\r", columns);
    expect(result).toEqual([
      [1000n, 1000n],
      [null, 9007199254740993n],
    ]);
  });
});
