import { createArena } from "@millrace/kernels";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { SPLIT, Tokenizer } from "../dist/text/tokenizer.js";

const scope = createArena(2 ** 24).open("the test");
const CSV = { delimiter: ",", quote: '"' };

/** Feeds the text in two parts, cut anywhere, as a reader's window does. */
function tokenize(text, width, cut, dialect = CSV) {
  scope.reset();
  const bytes = scope.copy(Uint8Array, Buffer.from(text));
  const tokenizer = new Tokenizer(scope, dialect, width, 3);
  const rows = [];
  let start = 0;
  for (const end of [cut % (bytes.length + 1), bytes.length]) {
    do {
      const status = tokenizer.split(
        Buffer.from(bytes.buffer, bytes.byteOffset + start, end - start),
        end === bytes.length,
      );
      if (status !== SPLIT.done) return undefined;
      for (let row = 0; row < tokenizer.rows; row++)
        rows.push(Array.from({ length: width }, (_, at) => tokenizer.cell(at, row)));
      start += tokenizer.consumed;
    } while (tokenizer.consumed > 0);
  }
  expect(start).toBe(bytes.length);
  return rows;
}

const textOf = (...parts) => fc.array(fc.constantFrom(...parts), { maxLength: 24 }).map((chosen) => chosen.join(""));
const reference = (text) => parse(text, { trim: true, skip_empty_lines: true, record_delimiter: ["\r\n", "\n", "\r"] });

test("sound files give the cells of csv-parse", () => {
  const quoted = textOf("a", "é", ",", '""', "\n", "\r\n", " ").map((text) => `"${text}"`);
  const cell = fc.oneof(quoted, textOf("a", "😀", " ", "1"));
  const row = fc.tuple(quoted, cell, cell, fc.constantFrom("\n", "\r\n", "\r", "\n\n"));
  const property = fc.property(fc.array(row), fc.nat(), (rows, cut) => {
    const text = rows.map(([a, b, c, end]) => `${a}, ${b},${c}${end}`).join("");
    expect(tokenize(text, 3, cut)).toEqual(reference(text));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test.each([",", "\t", "\x01"])(
  "rows of many cells, split at %j, give the cells that they were made of",
  (delimiter) => {
    const plain = textOf("a", "1", "é").map((text) => text.slice(0, 9));
    const quoted = textOf("a", delimiter, '""', "\n", " ").map((text) => `"${text}"`);
    const cell = fc.oneof({ arbitrary: plain, weight: 8 }, quoted, textOf("a", " ", "12345678"), fc.constant(""));
    const row = fc.tuple(fc.array(cell, { minLength: 11, maxLength: 11 }), fc.constantFrom("\n", "\r\n", "\r"));
    const property = fc.property(fc.array(row), fc.nat(), (rows, cut) => {
      const text = rows.map(([cells, end]) => ["first", ...cells].join(delimiter) + end).join("");
      const unquoted = (each) => (each.startsWith('"') ? each.slice(1, -1).replaceAll('""', '"') : each.trim());
      const expected = rows.map(([cells]) => ["first", ...cells.map(unquoted)]);
      expect(tokenize(text, 12, cut, { ...CSV, delimiter })).toEqual(expected);
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  },
);

test("a long row may have no more cells than the table, unless they are empty, and an empty one is skipped", () => {
  const row = (cells) => `${Array.from({ length: cells }, (_, at) => at).join()}\n`;
  expect(tokenize(row(41) + row(40), 40, 0)).toBeUndefined();
  expect(tokenize(row(39) + row(40), 40, 0)).toBeUndefined();
  const padded = row(40).replace("\n", `${",".repeat(70)}\n`);
  expect(tokenize(`${padded}${",".repeat(39)}\n${row(40)}`, 40, 0)).toEqual(reference(row(40) + row(40)));
});

test("any text gives the same cells, or a fault, wherever it is cut", () => {
  const property = fc.property(textOf("a", ",", ",", '"', "\n", "\r", " ", "\0", "a,b\n"), fc.nat(), (text, cut) => {
    expect(tokenize(text, 2, cut)).toEqual(tokenize(text, 2, 0));
  });
  fc.assert(property, { seed: 1, numRuns: 10_000 });
});
