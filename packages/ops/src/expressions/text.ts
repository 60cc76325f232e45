// Functions of strings. They work on the UTF-8 bytes, and count positions in characters.
import {
  BOOL,
  type BytesVector,
  bytesVector,
  clamp,
  type DataType,
  FLOAT64,
  fixedVector,
  INT32,
  INT64,
  isInteger,
  type ListVector,
  listVector,
  type Scope,
  STRING,
  sumOf,
  usageError,
} from "@millrace/core";
import { checkOffset } from "@millrace/kernels";
import { lengthsOf } from "../statistics/numbers.ts";
import { cast } from "./casts.ts";
import { ANY_NUMBER, constant, doublesOf, type Rules, rule, strict, type Term, wrongType } from "./term.ts";
import { changeCase, characterEnd, likeMatches, startsAt, trimmed } from "./utf8.ts";

const STRINGS: DataType = { kind: "list", element: STRING };
/** Unicode's space separators. */
const SPACES = " \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000";

function text(term: Term, name: string): Term {
  if (term.type.kind !== "string" && term.type.kind !== "null") throw wrongType(name, "a string", term);
  return cast(term, STRING);
}

const sizeOf = ({ offsets, length }: BytesVector) => offsets[length] - offsets[0];
const bytesAt = ({ bytes, offsets }: BytesVector, row: number) => bytes.subarray(offsets[row], offsets[row + 1]);

/** Builds strings, piece by piece, in room that is known to suffice. */
class Builder {
  readonly bytes: Uint8Array;
  size = 0;
  count = 0;
  readonly #offsets: Int32Array;

  constructor(scope: Scope, mostStrings: number, mostBytes: number) {
    this.bytes = scope.allocate(Uint8Array, checkOffset(mostBytes));
    this.#offsets = scope.allocate(Int32Array, mostStrings + 1);
    this.#offsets[0] = 0;
  }

  add(source: Uint8Array, start: number, end: number): this {
    for (let at = start; at < end; at++) this.bytes[this.size++] = source[at];
    return this;
  }

  endString(): void {
    this.#offsets[++this.count] = this.size;
  }

  finish(): BytesVector {
    return bytesVector(STRING, this.#offsets.subarray(0, this.count + 1), this.bytes);
  }
}

/** Missing parts add nothing. */
function join(scope: Scope, parts: readonly BytesVector[]): BytesVector {
  const out = new Builder(scope, parts[0].length, sumOf(parts, sizeOf));
  for (let row = 0; row < parts[0].length; row++) {
    for (const { bytes, offsets, valid } of parts)
      if (valid?.[row] !== 0) out.add(bytes, offsets[row], offsets[row + 1]);
    out.endString();
  }
  return out.finish();
}

function recase(term: Term, upper: boolean): Term {
  return strict<BytesVector>(STRING, [term], (scope, [vector]) => {
    // A character of two bytes may become one of three.
    const out = new Builder(scope, vector.length, 2 * sizeOf(vector));
    for (let row = 0; row < vector.length; row++) {
      out.size = changeCase(vector.bytes, vector.offsets[row], vector.offsets[row + 1], upper, out.bytes, out.size);
      out.endString();
    }
    return out.finish();
  });
}

function substring([subject, ...numbers]: readonly Term[], name: string): Term {
  const fraction = numbers.find(({ type }) => !isInteger(type) && type.kind !== "null");
  if (fraction) throw wrongType(name, "whole numbers", fraction);
  const terms = [text(subject, name), ...numbers.map((term) => cast(term, FLOAT64))];
  return strict(STRING, terms, (scope, [first, ...rest]) => {
    const vector = first as BytesVector;
    const { bytes, offsets } = vector;
    const [starts, counts] = rest.map((each) => doublesOf(scope, each));
    const lengths = lengthsOf(scope, vector);
    const out = new Builder(scope, vector.length, sizeOf(vector));
    for (let row = 0; row < vector.length; row++) {
      // Positions start at 1, a negative one counts from the end, and a negative count goes backwards.
      const anchor = starts[row] < 0 ? lengths[row] + starts[row] : starts[row] - 1;
      const other = counts ? anchor + counts[row] : Number.POSITIVE_INFINITY;
      const skip = clamp(Math.min(anchor, other), 0, lengths[row]);
      const start = characterEnd(bytes, offsets[row], offsets[row + 1], skip);
      const taken = clamp(Math.max(anchor, other), 0, lengths[row]) - skip;
      out.add(bytes, start, characterEnd(bytes, start, offsets[row + 1], taken)).endString();
    }
    return out.finish();
  });
}

function trim([subject, characters = constant(STRING, SPACES)]: readonly Term[], name: string): Term {
  return strict<BytesVector>(STRING, [text(subject, name), text(characters, name)], (scope, [vector, unwanted]) => {
    const out = new Builder(scope, vector.length, sizeOf(vector));
    for (let row = 0; row < vector.length; row++) {
      const kept = trimmed(bytesAt(vector, row), bytesAt(unwanted, row));
      out.add(kept, 0, kept.length).endString();
    }
    return out.finish();
  });
}

/** Calls `add` with each piece of a string in which `sought` has given way to `replacement`. */
function replaceIn(
  [bytes, sought, replacement]: readonly Uint8Array[],
  add: (source: Uint8Array, start: number, end: number) => void,
): void {
  let start = 0;
  for (let at = 0; sought.length > 0 && at < bytes.length; ) {
    if (!startsAt(bytes, at, sought)) at++;
    else {
      add(bytes, start, at);
      add(replacement, 0, replacement.length);
      start = at += sought.length;
    }
  }
  add(bytes, start, bytes.length);
}

function replace(given: readonly Term[], name: string): Term {
  const terms = given.map((term) => text(term, name));
  return strict<BytesVector>(STRING, terms, (scope, vectors) => {
    const [{ length }] = vectors;
    const partsAt = (row: number) => vectors.map((vector) => bytesAt(vector, row));
    let size = 0;
    for (let row = 0; row < length; row++) replaceIn(partsAt(row), (_source, start, end) => (size += end - start));
    const out = new Builder(scope, length, size);
    for (let row = 0; row < length; row++) {
      replaceIn(partsAt(row), (source, start, end) => out.add(source, start, end));
      out.endString();
    }
    return out.finish();
  });
}

function split(terms: readonly Term[], name: string): Term {
  const [subject, separator] = terms.map((term) => text(term, name));
  return {
    type: STRINGS,
    evaluate(frame) {
      const [vector, separators] = [subject, separator].map((term) => term.evaluate(frame) as BytesVector);
      const out = new Builder(frame.scope, sizeOf(vector) + frame.rows, sizeOf(vector));
      const lists = frame.scope.zeros(Int32Array, frame.rows + 1);
      for (let row = 0; row < frame.rows; lists[++row] = out.count) {
        if (vector.valid?.[row] === 0) continue;
        const [bytes, mark] = [bytesAt(vector, row), bytesAt(separators, row)];
        let start = 0;
        for (let at = 0; at < bytes.length && separators.valid?.[row] !== 0; ) {
          // An empty separator stands between all characters.
          if (mark.length > 0 ? startsAt(bytes, at, mark) : at > start) {
            out.add(bytes, start, at).endString();
            start = at += mark.length;
          } else at = characterEnd(bytes, at, bytes.length, 1);
        }
        out.add(bytes, start, bytes.length).endString();
      }
      return listVector(STRINGS, lists, out.finish(), vector.valid);
    },
  };
}

function like([subject, pattern, escaper]: readonly Term[], name: string): Term {
  const mark = escaper ? escaper.literal : "";
  if (typeof mark !== "string" || mark.length > 1 || mark > "\x7f")
    throw usageError("ESCAPE needs one ASCII character in quotes.");
  const terms = [subject, pattern].map((term) =>
    name === "ILIKE" ? recase(text(term, name), false) : text(term, name),
  );
  return strict<BytesVector>(BOOL, terms, (scope, [vector, patterns]) => {
    const out = scope.allocate(Int32Array, vector.length);
    for (let row = 0; row < out.length; row++)
      out[row] = +likeMatches(bytesAt(vector, row), bytesAt(patterns, row), mark.charCodeAt(0));
    return fixedVector(BOOL, out);
  });
}

const length = rule(1, 1, ([term], name) => {
  const measured = term.type.kind === "list" ? term : text(term, name);
  const lengths = strict<BytesVector | ListVector>(INT32, [measured], (scope, [vector]) =>
    fixedVector(INT32, lengthsOf(scope, vector)),
  );
  return cast(lengths, INT64);
});

export const TEXT: Rules = {
  LIKE: rule(2, 3, like),
  ILIKE: rule(2, 3, like),
  "||": rule(2, 2, (terms) =>
    strict<BytesVector>(
      STRING,
      terms.map((term) => cast(term, STRING)),
      join,
    ),
  ),
  concat: rule(1, ANY_NUMBER, (given) => {
    const terms = given.map((term) => cast(term, STRING));
    return {
      type: STRING,
      evaluate: (frame) =>
        join(
          frame.scope,
          terms.map((term) => term.evaluate(frame) as BytesVector),
        ),
    };
  }),
  lower: rule(1, 1, ([term], name) => recase(text(term, name), false)),
  upper: rule(1, 1, ([term], name) => recase(text(term, name), true)),
  trim: rule(1, 2, trim),
  replace: rule(3, 3, replace),
  length,
  len: length,
  substring: rule(2, 3, substring),
  substr: rule(2, 3, substring),
  string_split: rule(2, 2, split),
};
