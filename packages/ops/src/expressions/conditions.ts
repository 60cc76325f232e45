// Three-valued logic, and the terms that choose among others. What comes later sees only the rows still undecided.
import { BOOL, type FixedVector, fixedVector, type PlainVector, type Scope } from "@millrace/core";
import { address, concat, copyOfValidity, countValid, kernelsOf, take } from "@millrace/kernels";
import { cast, unify } from "./casts.ts";
import { ANY_NUMBER, type Batch, evaluateOnce, type Rules, rule, strict, type Term, wrongType } from "./term.ts";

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

const undecided = ({ scope, rows, live }: Batch): Uint8Array => copyOfValidity(scope, { valid: live, length: rows });

/** Gives each row of a batch to the first option that claims it. A constant option is evaluated once. */
class Choices {
  /** The batch, with the rows that no option has claimed. */
  readonly left: Batch;
  readonly #picks: Int32Array;
  readonly #options: PlainVector[] = [];
  #length = 0;

  constructor(batch: Batch) {
    this.left = { ...batch, live: undecided(batch) };
    this.#picks = batch.scope.zeros(Int32Array, batch.rows);
  }

  /** The option is evaluated for the rows that meet the condition, or without one for all that are left. */
  addWhere(condition: Flags | undefined, term: Term): void {
    const live = this.#claim(condition?.values ?? null, condition?.valid ?? null, term);
    this.#add(evaluateOnce(term, { ...this.left, live }));
  }

  /** The option claims the rows in which it is not missing. */
  addWherePresent(term: Term): void {
    const option = evaluateOnce(term, this.left);
    if (!term.isConstant) this.#claim(null, option.valid, term);
    else if (option.valid?.[0] !== 0) this.#claim(null, null, term);
    this.#add(option);
  }

  result(): PlainVector {
    const { scope } = this.left;
    return take(scope, concat(scope, this.#options), this.#picks);
  }

  #add(option: PlainVector): void {
    this.#options.push(option);
    this.#length += option.length;
  }

  #claim(flags: Int32Array | null, valid: Uint8Array | null, { isConstant }: Term): Uint8Array {
    const { scope, rows, live } = this.left;
    const claimed = scope.allocate(Uint8Array, rows);
    const wanted = [address(scope, flags), address(scope, valid), rows] as const;
    const marks = [live!.byteOffset, claimed.byteOffset, this.#picks.byteOffset] as const;
    kernelsOf(scope).claimRows(...wanted, this.#length, isConstant ? 0 : -1, ...marks);
    return claimed;
  }
}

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
      const choices = new Choices(batch);
      for (const [at, test] of conditions.entries())
        choices.addWhere(test.evaluate(choices.left) as Flags, results[at]);
      choices.addWhere(undefined, results.at(-1)!);
      return choices.result();
    },
  };
}

function coalesce(given: readonly Term[], name: string): Term {
  const terms = unify(given, name);
  return {
    type: terms[0].type,
    evaluate(batch) {
      const choices = new Choices(batch);
      for (const term of terms.slice(0, -1)) choices.addWherePresent(term);
      choices.addWhere(undefined, terms.at(-1)!);
      return choices.result();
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
