import {
  BOOL,
  type FixedVector,
  type FlatVector,
  fixedVector,
  isInteger,
  isNested,
  type PlainVector,
  type Scope,
  type Value,
  valueAt,
} from "@millrace/core";
import { compareValues } from "@millrace/kernels";
import { cast, sharedType } from "./casts.ts";
import { cases, choose, connective } from "./conditions.ts";
import { ANY_NUMBER, doublesOf, type Frame, type Rules, rule, strict, type Term, wrongType } from "./term.ts";

const [LESS, EQUAL, GREATER] = [1, 2, 4];

/** The operands in one type. Integers keep theirs, since no one type holds both int64 and uint64. */
function comparable(terms: readonly Term[], name: string, keepIntegers = true): Term[] {
  const nested = terms.find(({ type }) => isNested(type));
  if (nested) throw wrongType(name, "scalars", nested);
  const type = sharedType(terms, name);
  return terms.map((term) => (keepIntegers && isInteger(type) && isInteger(term.type) ? term : cast(term, type)));
}

/** 1 where the order of the two is among those `accepted`. Missing rows give anything. */
function compare(scope: Scope, a: FlatVector, b: FlatVector, accepted: number): Int32Array {
  const out = scope.allocate(Int32Array, a.length);
  if (a.layout === "bytes") {
    for (let row = 0; row < out.length; row++)
      out[row] = (accepted >> (Math.sign(compareValues(a, row, b, row)) + 1)) & 1;
    return out;
  }
  const [left, right] = [doublesOf(scope, a), doublesOf(scope, b)];
  for (let row = 0; row < out.length; row++) {
    let order = +(left[row] > right[row]) - +(left[row] < right[row]);
    // Large integers that round to one float may still differ.
    if (order === 0 && Math.abs(left[row]) >= 2 ** 53) order = compareValues(a, row, b, row);
    out[row] = (accepted >> (order + 1)) & 1;
  }
  return out;
}

function comparing(terms: readonly Term[], name: string, accepted: number): Term {
  return strict(BOOL, comparable(terms, name), (scope, [a, b]) => fixedVector(BOOL, compare(scope, a, b, accepted)));
}

const comparison = (accepted: number) => rule(2, 2, (terms, name) => comparing(terms, name, accepted));

/** Evaluates `subject` once, for a term that uses it several times. */
function sharing(subject: Term, plan: (shared: Term) => Term): Term {
  let current: PlainVector;
  const term = plan(subject.literal === undefined ? { type: subject.type, evaluate: () => current } : subject);
  return {
    type: term.type,
    evaluate(frame: Frame) {
      current = subject.evaluate(frame);
      return term.evaluate(frame);
    },
  };
}

/** Equal values have equal keys, whatever array they come from. */
function setKey(value: Value, single: boolean): Value {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  return single ? Math.fround(value as number) : value;
}

function isIn(terms: readonly Term[], name: string): Term {
  const [subject, ...items] = comparable(terms, name);
  if (items.some(({ literal }) => literal === undefined) || subject.type.kind === "binary")
    return sharing(subject, (shared) =>
      connective(
        items.map((item) => comparing([shared, item], name, EQUAL)),
        "OR",
      ),
    );
  const listed = items.map(({ literal }) => literal as Value);
  const keys = new Set(listed.map((value) => (value === null ? null : setKey(value, subject.type.kind === "float32"))));
  return strict(BOOL, [subject], (scope, [vector], outcome) => {
    const found = scope.allocate(Int32Array, vector.length);
    for (let row = 0; row < found.length; row++) {
      found[row] = +keys.has(setKey(valueAt(vector, row), false));
      // A value might be the one that NULL stands for.
      if (!found[row] && keys.has(null)) outcome.drop(row);
    }
    return fixedVector(BOOL, found);
  });
}

/** `least` and `greatest`, which pass over missing operands. */
const extreme = (better: number) =>
  rule(1, ANY_NUMBER, (given, name) => {
    const terms = comparable(given, name, false);
    return {
      type: terms[0].type,
      evaluate: (frame) =>
        terms
          .map((term) => term.evaluate(frame) as FlatVector)
          .reduce((best, next) => {
            const picks = compare(frame.scope, next, best, better);
            for (let row = 0; row < picks.length; row++)
              if (next.valid?.[row] === 0 || best.valid?.[row] === 0) picks[row] = next.valid?.[row] ?? 1;
            return choose(frame.scope, [best, next], picks) as FixedVector;
          }),
    };
  });

/** `CASE subject WHEN value THEN ...`. */
function caseOf([subject, ...terms]: readonly Term[]): Term {
  const isValue = (at: number) => at % 2 === 0 && at < terms.length - 1;
  return sharing(subject, (shared) =>
    cases(terms.map((term, at) => (isValue(at) ? comparing([shared, term], "CASE", EQUAL) : term))),
  );
}

export const COMPARISONS: Rules = {
  "=": comparison(EQUAL),
  "==": comparison(EQUAL),
  "!=": comparison(LESS | GREATER),
  "<>": comparison(LESS | GREATER),
  "<": comparison(LESS),
  "<=": comparison(LESS | EQUAL),
  ">": comparison(GREATER),
  ">=": comparison(GREATER | EQUAL),
  IN: rule(2, ANY_NUMBER, isIn),
  BETWEEN: rule(3, 3, (terms, name) => {
    const [subject, low, high] = comparable(terms, name);
    return sharing(subject, (shared) =>
      connective(
        [comparing([shared, low], name, GREATER | EQUAL), comparing([shared, high], name, LESS | EQUAL)],
        "AND",
      ),
    );
  }),
  "CASE OF": rule(4, ANY_NUMBER, caseOf),
  least: extreme(LESS),
  greatest: extreme(GREATER),
};
