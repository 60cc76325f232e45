// Functions of strings. They work on the UTF-8 bytes, and count positions in characters.
import {
  BOOL,
  type BytesVector,
  type DataType,
  type FlatVector,
  INT64,
  type ListVector,
  listVector,
  type Scope,
  STRING,
  sumOf,
  usageError,
  valueAt,
} from "@millrace/core";
import { address, doublesOf, kernelsOf, longsAt, slice } from "@millrace/kernels";
import { lengthsOf } from "../statistics/numbers.ts";
import { cast, textOf, wholeNumber } from "./casts.ts";
import { changeCase } from "./letter-case.ts";
import { listContains } from "./lists.ts";
import { ANY_NUMBER, constant, evaluateOnce, filled, maskOf, type Rules, rule, strict, type Term } from "./term.ts";
import { measuredText, sizeOf, textsAt, writtenText } from "./text-operands.ts";

const STRINGS: DataType = { kind: "list", element: STRING };
/** Unicode's space separators. */
const SPACES = " \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000";
const SIDE = { left: -1, none: 0, right: 1 } as const;
const TRIMMED = { start: 1, end: 2, both: 3 } as const;

const numbersAt = (scope: Scope, vector: FlatVector | undefined) =>
  vector ? ([longsAt(scope, vector), maskOf(vector)] as const) : ([0, 0] as const);

/** A function whose result is a part of its first operand. */
const shortening = (
  terms: readonly Term[],
  kernel: (scope: Scope, vectors: readonly FlatVector[], rows: number, result: number) => void,
) =>
  strict(
    STRING,
    terms,
    (scope, vectors, { rows }) =>
      writtenText(scope, rows, sizeOf(vectors[0]), (result) => kernel(scope, vectors, rows, result)),
    1,
  );

/** A condition on two strings. */
const testing = (
  terms: readonly Term[],
  kernel: (scope: Scope, texts: readonly [number, number], rows: number, out: number) => void,
) =>
  strict(
    BOOL,
    terms,
    (scope, [a, b], { rows }) =>
      filled(scope, BOOL, rows, (out) => kernel(scope, [textsAt(scope, a), textsAt(scope, b)], rows, out)),
    0,
  );

/** Missing parts add nothing. */
const join = (scope: Scope, parts: readonly FlatVector[], rows: number) =>
  writtenText(
    scope,
    rows,
    sumOf(parts, (part) => sizeOf(part, rows)),
    (result) => kernelsOf(scope).joinTexts(textsAt(scope, ...parts), parts.length, rows, result),
  );

export const substring = rule(2, 3, ([subject, ...numbers], name) =>
  shortening(
    [textOf(subject, name), ...numbers.map((term) => wholeNumber(term, name))],
    (scope, [text, from, count], rows, result) =>
      kernelsOf(scope).sliceTexts(
        textsAt(scope, text),
        SIDE.none,
        ...numbersAt(scope, from),
        ...numbersAt(scope, count),
        rows,
        result,
      ),
  ),
);

const end = (side: number) =>
  rule(2, 2, ([subject, count], name) =>
    shortening([textOf(subject, name), wholeNumber(count, name)], (scope, [text, counts], rows, result) =>
      kernelsOf(scope).sliceTexts(textsAt(scope, text), side, 0, 0, ...numbersAt(scope, counts), rows, result),
    ),
  );

const trim = (sides: number) =>
  rule(1, 2, ([subject, characters = constant(STRING, SPACES)], name) =>
    shortening([textOf(subject, name), textOf(characters, name)], (scope, [text, unwanted], rows, result) =>
      kernelsOf(scope).trimTexts(textsAt(scope, text), textsAt(scope, unwanted), sides, rows, result),
    ),
  );

const splitPart = rule(3, 3, ([subject, separator, number], name) =>
  shortening(
    [textOf(subject, name), textOf(separator, name), wholeNumber(number, name)],
    (scope, [text, separators, numbers], rows, result) =>
      kernelsOf(scope).splitParts(
        textsAt(scope, text),
        textsAt(scope, separators),
        ...numbersAt(scope, numbers),
        rows,
        result,
      ),
  ),
);

const replace = rule(3, 3, (given, name) =>
  strict(
    STRING,
    given.map((term) => textOf(term, name)),
    (scope, [text, old, replacement], { rows }) => {
      const operands = [textsAt(scope, text), textsAt(scope, old), textsAt(scope, replacement)] as const;
      const kernels = kernelsOf(scope);
      const byRows = (result: number) => kernels.replaceTexts(...operands, rows, result);
      const areConstant = old.length === 1 && replacement.length === 1 && sizeOf(old) > 0;
      if (!areConstant) return measuredText(scope, rows, byRows);
      const mostBytes = sizeOf(replacement) <= sizeOf(old) ? sizeOf(text) : byRows(0);
      return writtenText(scope, rows, mostBytes, (result) => kernels.replaceConstant(...operands, rows, result));
    },
    1,
  ),
);

const pad = (isLeft: boolean) =>
  rule(3, 3, ([subject, count, padding], name) =>
    strict<BytesVector>(
      STRING,
      [textOf(subject, name), wholeNumber(count, name), textOf(padding, name)],
      (scope, [text, counts, pads], outcome) => {
        const { rows } = outcome;
        const isEmpty = (row: number) => pads.offsets[(row & maskOf(pads)) + 1] === pads.offsets[row & maskOf(pads)];
        let lengths: Int32Array | undefined;
        for (let row = 0, wanted = doublesOf(scope, counts); row < rows; row++) {
          if (!isEmpty(row)) continue;
          lengths ??= lengthsOf(scope, text);
          if (lengths[row] < wanted[row & maskOf(counts)])
            outcome.fail(row, `${name} has no characters to pad with. Give it at least one.`);
        }
        const operands = [textsAt(scope, text), ...numbersAt(scope, counts), textsAt(scope, pads)] as const;
        return measuredText(scope, rows, (result) =>
          kernelsOf(scope).padTexts(...operands, +isLeft, address(scope, outcome.valid), rows, result),
        );
      },
      1,
    ),
  );

const character = rule(1, 1, ([point], name) =>
  strict(STRING, [wholeNumber(point, name)], (scope, [vector], outcome) =>
    writtenText(scope, outcome.rows, 4 * outcome.rows, (result) =>
      outcome.settle(
        (faults) => kernelsOf(scope).encodeCharacters(longsAt(scope, vector), outcome.rows, result, faults),
        (row) => outcome.fail(row, `No Unicode character has the number ${valueAt(vector, row)}. Guard it with CASE.`),
      ),
    ),
  ),
);

function split(terms: readonly Term[], name: string): Term {
  const [subject, separator] = terms.map((term) => textOf(term, name));
  return {
    type: STRINGS,
    evaluate(batch) {
      const { scope, rows } = batch;
      const [text, separators] = [subject.evaluate(batch), evaluateOnce(separator, batch)] as BytesVector[];
      const lists = scope.zeros(Int32Array, rows + 1);
      const pieces = writtenText(scope, sizeOf(text) + rows, sizeOf(text), (result) =>
        kernelsOf(scope).splitTexts(textsAt(scope, text), textsAt(scope, separators), rows, lists.byteOffset, result),
      );
      return listVector(STRINGS, lists, slice(scope, pieces, 0, lists[rows]), text.valid);
    },
  };
}

const like = rule(2, 3, ([subject, pattern, escaper], name) => {
  const escapeText = escaper ? escaper.literal : "";
  if (typeof escapeText !== "string" || escapeText.length > 1 || escapeText > "\x7f")
    throw usageError("ESCAPE needs one ASCII character in quotes.");
  const folded = (term: Term) => (name === "ILIKE" ? changeCase(textOf(term, name), false) : textOf(term, name));
  const [, before, part, after] =
    (typeof pattern.literal === "string" && /^(%?)([^%_]+)(%?)$/.exec(pattern.literal)) || [];
  if (!escapeText && (before || after)) {
    const side = before && after ? SIDE.none : before ? SIDE.right : SIDE.left;
    return containing(side).plan([subject, constant(STRING, part)].map(folded), name);
  }
  const terms = [subject, pattern].map(folded);
  return testing(terms, (scope, texts, rows, out) =>
    kernelsOf(scope).matchLike(...texts, escapeText ? escapeText.charCodeAt(0) : -1, rows, out),
  );
});

const containing = (side: number) =>
  rule(2, 2, (terms, name) =>
    side === SIDE.none && terms[0].type.kind === "list"
      ? listContains.plan(terms, name)
      : testing(
          terms.map((term) => textOf(term, name)),
          (scope, texts, rows, out) => kernelsOf(scope).containTexts(...texts, side, rows, out),
        ),
  );

const length = rule(1, 1, ([term], name) => {
  const subject = term.type.kind === "list" ? term : textOf(term, name);
  return strict<BytesVector | ListVector>(INT64, [subject], (scope, [vector], { rows }) =>
    filled(scope, INT64, rows, (out) => kernelsOf(scope).widen(lengthsOf(scope, vector).byteOffset, 0, rows, out)),
  );
});

export const TEXT: Rules = {
  LIKE: like,
  ILIKE: like,
  "||": rule(2, 2, (terms) =>
    strict(
      STRING,
      terms.map((term) => cast(term, STRING)),
      (scope, parts, { rows }) => join(scope, parts, rows),
      0,
    ),
  ),
  concat: rule(1, ANY_NUMBER, (given) => {
    const terms = given.map((term) => cast(term, STRING));
    return {
      type: STRING,
      evaluate: (batch) =>
        join(
          batch.scope,
          terms.map((term) => evaluateOnce(term, batch) as FlatVector),
          batch.rows,
        ),
    };
  }),
  lower: rule(1, 1, ([term], name) => changeCase(textOf(term, name), false)),
  upper: rule(1, 1, ([term], name) => changeCase(textOf(term, name), true)),
  trim: trim(TRIMMED.both),
  ltrim: trim(TRIMMED.start),
  rtrim: trim(TRIMMED.end),
  replace,
  length,
  len: length,
  substring,
  substr: substring,
  left: end(SIDE.left),
  right: end(SIDE.right),
  lpad: pad(true),
  rpad: pad(false),
  chr: character,
  contains: containing(SIDE.none),
  starts_with: containing(SIDE.left),
  ends_with: containing(SIDE.right),
  string_split: rule(2, 2, split),
  split_part: splitPart,
};
