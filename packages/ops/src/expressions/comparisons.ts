import {
  BOOL,
  durationUnit,
  type FixedVector,
  type FlatVector,
  isInteger,
  isNested,
  type Scope,
  type Value,
} from "@millrace/core";
import { address, kernelsOf, longsAt, storageCode } from "@millrace/kernels";
import { cast, sharedType } from "./casts.ts";
import { cases, choose, connective } from "./conditions.ts";
import { isListed } from "./listed-values.ts";
import {
  ANY_NUMBER,
  constant,
  filled,
  maskOf,
  type Rules,
  rule,
  sharing,
  strict,
  type Term,
  wrongType,
} from "./term.ts";
import { textsAt } from "./text-operands.ts";

const [LESS, EQUAL, GREATER] = [1, 2, 4];
const LONGS = new BigInt64Array();
/** Up to this many values, comparing with each is faster than looking up in a set. */
const MOST_COMPARED = 16;

/** The operands in one type. Integers keep theirs, since no one type holds both int64 and uint64. */
function comparable(terms: readonly Term[], name: string, keepIntegers = true): Term[] {
  const nested = terms.find(({ type }) => isNested(type));
  if (nested) throw wrongType(name, "scalars", nested);
  const type = sharedType(terms, name);
  const keeps = (term: Term) =>
    keepIntegers && isInteger(type) && isInteger(term.type) && !(durationUnit(type) && durationUnit(term.type));
  return terms.map((term) => (keeps(term) ? term : cast(term, type)));
}

const reversed = (accepted: number) =>
  (accepted & EQUAL) | (accepted & LESS ? GREATER : 0) | (accepted & GREATER ? LESS : 0);

/** 1 where the order of the two is among those `accepted`. Missing rows give anything. */
function compare(scope: Scope, a: FlatVector, b: FlatVector, rows: number, accepted: number): FixedVector {
  const kernels = kernelsOf(scope);
  if (a.layout === "bytes" || b.layout === "bytes")
    return filled(scope, BOOL, rows, (out) =>
      kernels.compareTexts(textsAt(scope, a), textsAt(scope, b), rows, accepted, out),
    );
  const isAlike = storageCode(a.values) === storageCode(b.values);
  if (!isAlike && b.values instanceof BigUint64Array) return compare(scope, b, a, rows, reversed(accepted));
  // Only integers can differ in how they are stored.
  const [left, right] = [a, b].map((vector) => (isAlike ? address(scope, vector.values) : longsAt(scope, vector)));
  const operands = [left, maskOf(a), right, maskOf(b), rows, accepted] as const;
  return filled(scope, BOOL, rows, (out) =>
    !isAlike && a.values instanceof BigUint64Array
      ? kernels.compareMixed(...operands, out)
      : kernels.compareNumbers(storageCode(isAlike ? a.values : LONGS), ...operands, out),
  );
}

function comparing(terms: readonly Term[], name: string, accepted: number): Term {
  return strict(BOOL, comparable(terms, name), (scope, [a, b], { rows }) => compare(scope, a, b, rows, accepted), 0);
}

const comparison = (accepted: number) => rule(2, 2, (terms, name) => comparing(terms, name, accepted));

function isIn(terms: readonly Term[], name: string): Term {
  const [subject, ...items] = comparable(terms, name);
  if (
    items.length <= MOST_COMPARED ||
    items.some(({ literal }) => literal === undefined) ||
    subject.type.kind === "binary"
  )
    return sharing(subject, (shared) =>
      connective(
        items.map((item) => comparing([shared, item], name, EQUAL)),
        "OR",
      ),
    );
  return isListed(
    subject,
    items.map(({ literal }) => literal as Value),
  );
}

/** `least` and `greatest`, which pass over missing operands. */
const extreme = (better: number) =>
  rule(1, ANY_NUMBER, (given, name) => {
    const terms = comparable(given, name, false);
    return {
      type: terms[0].type,
      evaluate: (batch) =>
        terms
          .map((term) => term.evaluate(batch) as FlatVector)
          .reduce((best, next) => {
            const picks = compare(batch.scope, next, best, batch.rows, better).values as Int32Array;
            const [hasBest, hasNext] = [best.valid, next.valid];
            for (let row = 0; hasBest && row < picks.length; row++) picks[row] |= 1 - hasBest[row];
            for (let row = 0; hasNext && row < picks.length; row++) picks[row] &= hasNext[row];
            return choose(batch.scope, [best, next], picks) as FixedVector;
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
  nullif: rule(2, 2, ([subject, other], name) =>
    sharing(subject, (shared) =>
      cases([comparing([shared, other], name, EQUAL), constant(subject.type, null), shared]),
    ),
  ),
  least: extreme(LESS),
  greatest: extreme(GREATER),
};
