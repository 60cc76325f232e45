// Integers are worked in float64 where that is exact, and as bigints only in the rows where it is not.
import {
  type DataType,
  durationUnit,
  type FixedVector,
  FLOAT64,
  INT32,
  INT64,
  isInteger,
  isNumeric,
  type Scope,
} from "@millrace/core";
import { cast, integerResults, sharedType } from "./casts.ts";
import { roundHalfAway } from "./conversions.ts";
import { constant, doublesOf, fromDoubles, type Rules, rule, strict, type Term, wrongType } from "./term.ts";

type Loop = (out: Float64Array, a: Float64Array, b: Float64Array) => void;

interface Operation {
  readonly loop: Loop;
  /** For operations that keep integers whole. Null is missing. */
  readonly exact?: (a: bigint, b: bigint) => bigint | null;
  /** Says why an operand is refused, if it is. */
  readonly refuses?: (a: number) => string | false;
}

const each =
  (apply: (a: number, b: number) => number): Loop =>
  (out, a, b) => {
    for (let row = 0; row < out.length; row++) out[row] = apply(a[row], b[row]);
  };

// The commonest have loops of their own, which the compiler can specialise.
const add: Loop = (out, a, b) => {
  for (let row = 0; row < out.length; row++) out[row] = a[row] + b[row];
};
const subtract: Loop = (out, a, b) => {
  for (let row = 0; row < out.length; row++) out[row] = a[row] - b[row];
};
const multiply: Loop = (out, a, b) => {
  for (let row = 0; row < out.length; row++) out[row] = a[row] * b[row];
};
const divide: Loop = (out, a, b) => {
  for (let row = 0; row < out.length; row++) out[row] = a[row] / b[row];
};

const ADD: Operation = { loop: add, exact: (a, b) => a + b };
const SUBTRACT: Operation = { loop: subtract, exact: (a, b) => a - b };

/** Puts NaN, which sends a row down the exact path, where an operand may have been rounded. */
function doubtRounded(results: Float64Array, operand: Float64Array): void {
  for (let row = 0; row < results.length; row++) if (Math.abs(operand[row]) >= 2 ** 53) results[row] = Number.NaN;
}

function run(scope: Scope, vectors: readonly FixedVector[], { loop }: Operation) {
  const operands = vectors.map((vector) => doublesOf(scope, vector));
  const results = scope.allocate(Float64Array, operands[0].length);
  loop(results, operands[0], operands[1] ?? operands[0]);
  return { operands, results };
}

function onIntegers(type: DataType, terms: readonly Term[], name: string, operation: Operation): Term {
  const store = integerResults(isInteger(type) ? type : { kind: "int32" });
  return strict<FixedVector>(type, terms, (scope, vectors, outcome) => {
    const { operands, results } = run(scope, vectors, operation);
    for (const operand of operands) doubtRounded(results, operand);
    return store(
      scope,
      results,
      outcome,
      (row) => operation.exact!(BigInt(vectors[0].values[row]), BigInt(vectors.at(-1)!.values[row])),
      (row, value) =>
        outcome.fail(
          row,
          `Overflow: ${name} gives ${value}, which ${type.kind} cannot hold. CAST to a wider type first.`,
        ),
    );
  });
}

function onFloats(type: DataType, terms: readonly Term[], operation: Operation): Term {
  const { refuses } = operation;
  return strict<FixedVector>(type, terms, (scope, vectors, outcome) => {
    const { operands, results } = run(scope, vectors, operation);
    for (let row = 0; refuses && row < results.length; row++) {
      const reason = refuses(operands[0][row]);
      if (reason) outcome.fail(row, `${reason} Guard it with CASE, or Clip the column first.`);
    }
    return fromDoubles(scope, type, results, outcome);
  });
}

/** The type in which the operands are combined. */
function numberType(terms: readonly Term[], name: string): DataType {
  const other = terms.find(({ type }) => !isNumeric(type) && type.kind !== "null" && type.kind !== "decimal");
  if (other) throw wrongType(name, "numbers", other);
  const type = sharedType(terms, name);
  // The result of arithmetic on a duration need not be one, nor have its unit.
  return type.kind === "null" ? INT32 : durationUnit(type) ? INT64 : type;
}

/** Integers are left as they are, since one that the result's type cannot hold may still give a result that it can. */
const as = (type: DataType, terms: readonly Term[]) =>
  terms.map((term) => (isInteger(type) && isInteger(term.type) ? term : cast(term, type)));

/** An operation whose result has its operands' type. Without `exact`, integers become float64. */
function numeric(terms: readonly Term[], name: string, operation: Operation, forIntegers = operation): Term {
  const shared = numberType(terms, name);
  if (isInteger(shared) && forIntegers.exact) return onIntegers(shared, as(shared, terms), name, forIntegers);
  const type = isInteger(shared) ? FLOAT64 : shared;
  return onFloats(type, as(type, terms), operation);
}

const keeping = (arity: number, operation: Operation, forIntegers?: Operation) =>
  rule(arity, arity, (terms, name) => numeric(terms, name, operation, forIntegers));

const real = (arity: number, apply: (a: number, b: number) => number, refuses?: Operation["refuses"]) =>
  rule(arity, arity, (terms, name) => {
    numberType(terms, name);
    return onFloats(FLOAT64, as(FLOAT64, terms), { loop: each(apply), refuses });
  });

const isDate = ({ type }: Term) => type.kind === "date";

function roundFloat(x: number, digits: number): number {
  const scale = 10 ** Math.abs(digits);
  const rounded = digits < 0 ? roundHalfAway(x / scale) * scale : roundHalfAway(x * scale) / scale;
  return Number.isFinite(rounded) ? rounded : digits < 0 && Number.isFinite(x) ? 0 : x;
}

function roundInteger(x: bigint, digits: bigint): bigint {
  const scale = 10n ** (digits >= 0n ? 0n : digits < -40n ? 40n : -digits);
  return ((x + (x < 0n ? -scale : scale) / 2n) / scale) * scale;
}

function round([value, digits = constant(INT32, 0)]: readonly Term[], name: string): Term {
  if (!isInteger(numberType([digits], name))) throw wrongType(name, "a whole number of digits", digits);
  const type = numberType([value], name);
  const terms = [cast(value, type), cast(digits, INT64)];
  if (!isInteger(type)) return onFloats(type, terms, { loop: each(roundFloat) });
  return onIntegers(type, terms, name, {
    loop: each((x, places) => (places < 0 ? Number.NaN : x)),
    exact: roundInteger,
  });
}

// JavaScript makes a power of 1 or -1 undefined at infinity, where C makes it 1.
const power = real(2, (a, b) => (Math.abs(a) === 1 && !Number.isFinite(b) ? 1 : a ** b));
const unchanged = (a: bigint) => a;
const ceil = keeping(1, { loop: each(Math.ceil), exact: unchanged });

export const ARITHMETIC: Rules = {
  "+": rule(2, 2, (terms, name) => {
    const date = terms.find(isDate);
    return date && terms.some(({ type }) => isInteger(type))
      ? onIntegers(date.type, terms, name, ADD)
      : numeric(terms, name, ADD);
  }),
  "-": rule(2, 2, (terms, name) => {
    if (terms.every(isDate)) return onIntegers(INT64, terms, name, SUBTRACT);
    return isDate(terms[0]) && isInteger(terms[1].type)
      ? onIntegers(terms[0].type, terms, name, SUBTRACT)
      : numeric(terms, name, SUBTRACT);
  }),
  "*": keeping(2, { loop: multiply, exact: (a, b) => a * b }),
  "/": keeping(2, { loop: divide }),
  "//": keeping(
    2,
    { loop: each((a, b) => (b === 0 ? Number.NaN : a / b)) },
    { loop: each((a, b) => (a - (a % b)) / b), exact: (a, b) => (b ? a / b : null) },
  ),
  "%": keeping(2, { loop: each((a, b) => a % b), exact: (a, b) => (b ? a % b : null) }),
  "UNARY -": keeping(1, { loop: each((a) => -a), exact: (a) => -a }),
  "UNARY +": keeping(1, { loop: each((a) => a), exact: unchanged }),
  "^": power,
  "**": power,
  pow: power,
  power,
  abs: keeping(1, { loop: each(Math.abs), exact: (a) => (a < 0n ? -a : a) }),
  floor: keeping(1, { loop: each(Math.floor), exact: unchanged }),
  ceil,
  ceiling: ceil,
  round: rule(1, 2, round),
  exp: real(1, Math.exp),
  ln: real(1, Math.log, (a) => a <= 0 && `${a} has no logarithm.`),
  sqrt: real(1, Math.sqrt, (a) => a < 0 && `${a} has no square root.`),
};
