import fc from "fast-check";
import { RE2JS } from "re2js";
import { expect, test } from "vitest";
import { literal, query } from "../../../test/support/duckdb.js";
import { evaluateOver } from "./evaluate.js";

const ATOMS = String.raw`a b ab aab k é ß 語 😀 . \d \w \s \W [^a] [a-c] [é語] \pL \p{Greek} ^ $ \b \B \A \z (?m:^) (?m:$) (?s:.) (?i:K) (?i:σ) (?:)`;
const { pattern: patterns } = fc.letrec((tie) => ({
  pattern: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom(...ATOMS.split(" ")),
    fc.array(tie("pattern"), { minLength: 2, maxLength: 3 }).map((parts) => parts.join("")),
    fc.tuple(tie("pattern"), tie("pattern")).map(([first, second]) => `(${first}|${second})`),
    fc
      .tuple(
        tie("pattern"),
        fc.constantFrom("", "?:"),
        fc.constantFrom("*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", ""),
      )
      .map(([inner, kind, times]) => `(${kind}${inner})${times}`),
  ),
}));
const texts = fc.array(fc.string({ unit: fc.constantFrom(..."aabkK\u212aéß語😀1 \n_σςΣ") }), {
  minLength: 8,
  maxLength: 8,
});

const over = (values, expr) => evaluateOver({ s: ["VARCHAR", { kind: "string" }, values] }, expr).values;

test("the kernel finds the matches and groups that RE2JS does", () => {
  const check = (pattern, values, ignoresCase) => {
    const regex = RE2JS.compile(pattern, ignoresCase ? RE2JS.CASE_INSENSITIVE : 0);
    const call = (name, ...more) =>
      over(values, `${name}(${["s", literal(pattern), ...more, ignoresCase ? "'i'" : "''"]})`);
    expect(call("regexp_matches")).toEqual(values.map((text) => regex.test(text)));
    expect(call("regexp_full_match")).toEqual(values.map((text) => regex.testExact(text)));
    for (let group = 0; group <= Math.min(2, regex.groupCount()); group++) {
      const found = (matcher) => (matcher.find() && matcher.group(group)) || "";
      expect(call("regexp_extract", group)).toEqual(values.map((text) => found(regex.matcher(text))));
    }
  };
  fc.assert(fc.property(patterns, texts, fc.boolean(), check), { seed: 3, numRuns: 400 });
});

test.each([
  ["a*", "<\\0>"],
  ["", "-"],
  ["(a)|(é+)|,", "\\2\\1\\1"],
  ["(\\w+) (\\w+)", "\\2, which follows \\1"],
  ["^.|.$", ""],
  ["a*?,|😀", "\\\\"],
])("replacing %s agrees with DuckDB, in rows that are short and long", async (pattern, replacement) => {
  const short = ["", null, "a", "baaa,é éé😀a", "one two three", "aaaa"];
  // The kernel leaves the last to the library.
  const values = [...short, "ba é,😀".repeat(500), "ba é,😀".repeat(8000)];
  const rows = values.map((value) => (value === null ? "NULL" : literal(value)));
  for (const options of ["''", "'g'"]) {
    const expr = `regexp_replace(s, ${literal(pattern)}, ${literal(replacement)}, ${options})`;
    const expected = await query(`SELECT ${expr} AS v FROM (SELECT unnest([${rows}]) AS s)`);
    expect(over(values, expr)).toEqual(expected.map(({ v }) => v));
  }
});

test("bytes that are not UTF-8 count as U+FFFD, whatever the length of their row", () => {
  const bytes = fc.constantFrom(
    0x61,
    0x7f,
    0x80,
    0x8f,
    0x90,
    0x9f,
    0xa0,
    0xbf,
    0xc0,
    0xc2,
    0xe0,
    0xe2,
    0xed,
    0xf0,
    0xf4,
    0xf5,
  );
  const check = (rows, padding) => {
    const values = rows.map((row) => Uint8Array.from([...Buffer.alloc(padding, "b"), ...row]));
    const expected = values.map((value) => new TextDecoder().decode(value).replace(/[^a-z]/gu, "?"));
    expect(over(values, "regexp_replace(s, '[^a-z]', '?', 'g')")).toEqual(expected);
  };
  const rows = fc.array(fc.array(bytes, { maxLength: 5 }), { minLength: 100, maxLength: 100 });
  fc.assert(fc.property(rows, fc.nat(20), check), { seed: 5, numRuns: 60 });
  check([[0x61, 0x92, 0x62]], 70_000);
});

test("patterns that make plain backtracking explode, or are very large, still give their answers", () => {
  const values = [`${"a".repeat(3000)}!`, "a".repeat(3000)];
  expect(over(values, "regexp_full_match(s, '(a+)+')")).toEqual([false, true]);
  expect(over(values, "regexp_matches(s, '(a|aa)*(a*)*!')")).toEqual([true, false]);
  expect(over(values, `regexp_matches(s, '^${"[ab]{1000}".repeat(3)}(!|c{1000}d{1000})')`)).toEqual([true, false]);
});
