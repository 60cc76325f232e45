// Three-valued logic, and the terms that choose among others. What comes later sees only the rows still undecided.
import { BOOL, type FixedVector, fixedVector, type PlainVector, type Scope } from "@millrace/core";
import { address, concat, countValid, kernelsOf, take } from "@millrace/kernels";
import { cast, unify } from "./casts.ts";
import { ANY_NUMBER, type Batch, type Rules, rule, strict, type Term, wrongType } from "./term.ts";

type Flags = FixedVector<Int32Array>;

function condition(term: Term, name: string): Term {
  if (term.type.kind !== "bool" && term.type.kind !== "null") throw wrongType(name, "a condition", term);
  return cast(term, BOOL);
}

/** Row `i` of the result is that of `options[picks[i]]`. It overwrites `picks`. */
export function choose(scope: Scope, options: readonly PlainVector[], picks: Int32Array): PlainVector {
  for (let row = 0; row < picks.length; row++) picks[row] = picks[row] * picks.length + row;
  return take(scope, concat(scope, options), picks);
}

const undecided = ({ scope, rows, live }: Batch): Uint8Array =>
  live ? scope.copy(Uint8Array, live) : scope.allocate(Uint8Array, rows).fill(1);

/** AND or OR. One operand with the deciding value settles a row, even if others are unknown. */
export function connective(given: readonly Term[], name: string): Term {
  const terms = given.map((term) => condition(term, name));
  const deciding = +(name === "OR");
  return {
    type: BOOL,
    evaluate(batch) {
      const { scope, rows } = batch;
      const live = undecided(batch);
      const out = scope.allocate(Int32Array, rows).fill(1 - deciding);
      const known = scope.allocate(Uint8Array, rows).fill(1);
      for (const term of terms) {
        const { values, valid } = term.evaluate({ ...batch, live }) as Flags;
        const flags = [address(scope, values), address(scope, valid), rows, deciding] as const;
        kernelsOf(scope).decideRows(...flags, live.byteOffset, known.byteOffset, out.byteOffset);
      }
      return fixedVector(BOOL, out, countValid(scope, known) < rows ? known : null);
    },
  };
}

/** Conditions and results in turn, then the result for no match. */
export function cases(terms: readonly Term[]): Term {
  const isResult = (at: number) => at % 2 === 1 || at === terms.length - 1;
  const results = unify(
    terms.filter((_, at) => isResult(at)),
    "CASE",
  );
  const conditions = terms.filter((_, at) => !isResult(at)).map((term) => condition(term, "WHEN"));
  return {
    type: results[0].type,
    evaluate(batch) {
      const { scope, rows } = batch;
      const live = undecided(batch);
      const picks = scope.allocate(Int32Array, rows).fill(conditions.length);
      const options = conditions.map((test, at) => {
        const { values, valid } = test.evaluate({ ...batch, live }) as Flags;
        const matched = scope.allocate(Uint8Array, rows);
        for (let row = 0; row < rows; row++) {
          matched[row] = live[row] & values[row] & (valid ? valid[row] : 1);
          live[row] -= matched[row];
          if (matched[row]) picks[row] = at;
        }
        return results[at].evaluate({ ...batch, live: matched });
      });
      return choose(scope, [...options, results.at(-1)!.evaluate({ ...batch, live })], picks);
    },
  };
}

function coalesce(given: readonly Term[], name: string): Term {
  const terms = unify(given, name);
  return {
    type: terms[0].type,
    evaluate(batch) {
      const live = undecided(batch);
      const picks = batch.scope.zeros(Int32Array, batch.rows);
      const options = terms.map((term, at) => {
        const option = term.evaluate({ ...batch, live });
        for (let row = 0; row < picks.length; row++) {
          if (live[row] === 0 || option.valid?.[row] === 0) continue;
          picks[row] = at;
          live[row] = 0;
        }
        return option;
      });
      return choose(batch.scope, options, picks);
    },
  };
}

/** `IS NULL`, `IS TRUE` or `IS FALSE`, which are never unknown. */
const isExactly = (wanted: boolean | null) =>
  rule(1, 1, ([given], name) => {
    const term = wanted === null ? given : condition(given, name);
    return {
      type: BOOL,
      evaluate(batch) {
        const { values, valid } = term.evaluate(batch) as Flags;
        const out = batch.scope.allocate(Int32Array, batch.rows);
        for (let row = 0; row < out.length; row++) {
          const present = valid ? valid[row] : 1;
          out[row] = wanted === null ? 1 - present : present & +(values[row] === +wanted);
        }
        return fixedVector(BOOL, out);
      },
    };
  });

export const CONDITIONS: Rules = {
  AND: rule(2, 2, connective),
  OR: rule(2, 2, connective),
  NOT: rule(1, 1, ([term], name) =>
    strict<Flags>(BOOL, [condition(term, name)], (scope, [{ values }]) => {
      const out = scope.allocate(Int32Array, values.length);
      for (let row = 0; row < out.length; row++) out[row] = +(values[row] === 0);
      return fixedVector(BOOL, out);
    }),
  ),
  "IS NULL": isExactly(null),
  "IS TRUE": isExactly(true),
  "IS FALSE": isExactly(false),
  CASE: rule(3, ANY_NUMBER, cases),
  if: rule(3, 3, cases),
  coalesce: rule(1, ANY_NUMBER, coalesce),
  ifnull: rule(2, 2, coalesce),
};
