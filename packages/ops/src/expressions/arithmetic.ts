import {
  BOOL,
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
import { address, doublesOf, kernelsOf, naturalLogs } from "@millrace/kernels";
import { cast, sharedType } from "./casts.ts";
import { roundHalfAway } from "./conversions.ts";
import { ADD, DIVIDE, type IntegerOperation, MULTIPLY, OPERATION, onIntegers, SUBTRACT } from "./integers.ts";
import { combineTimes } from "./intervals.ts";
import { constant, fromDoubles, maskOf, type Rules, rule, strict, type Term, wrongType } from "./term.ts";

/** A constant `b` has one row, and a `mask` of 0. */
type Loop = (out: Float64Array, a: Float64Array, b: Float64Array, mask: number, scope: Scope) => void;

interface FloatOperation {
  /** A kernel's number, or a loop for what only the platform can compute. */
  readonly run: number | Loop;
  /** Says why an operand that is not positive is refused, if it is. */
  readonly refuses?: (a: number) => string | false;
}

const each = (apply: (a: number, b: number) => number): FloatOperation => ({
  run(out, a, b, mask) {
    for (let row = 0; row < out.length; row++) out[row] = apply(a[row], b[row & mask]);
  },
});

const logarithms: Loop = (out, a, _b, _mask, scope) => naturalLogs(scope, a, out);

function rowsNotPositive(scope: Scope, values: Float64Array): Int32Array {
  const rows = scope.allocate(Int32Array, values.length);
  return rows.subarray(0, kernelsOf(scope).rowsNotPositive(address(scope, values), values.length, rows.byteOffset));
}

function onFloats(type: DataType, terms: readonly Term[], { run, refuses }: FloatOperation): Term {
  return strict<FixedVector>(
    type,
    terms,
    (scope, vectors, outcome) => {
      const { rows } = outcome;
      const [a, b = a] = vectors.map((vector) => doublesOf(scope, vector));
      const results = scope.allocate(Float64Array, rows);
      if (typeof run !== "number") run(results, a, b, maskOf(b), scope);
      else
        kernelsOf(scope).combineDoubles(
          run,
          address(scope, a),
          maskOf(a),
          address(scope, b),
          maskOf(b),
          rows,
          results.byteOffset,
        );
      for (const row of refuses ? rowsNotPositive(scope, a) : []) {
        const reason = outcome.has(row) && refuses!(a[row]);
        if (reason) outcome.fail(row, `${reason} Guard it with CASE, or Clip the column first.`);
      }
      return fromDoubles(scope, type, results, outcome);
    },
    typeof run === "number" && !refuses ? 0 : 1,
  );
}

/** The type in which the operands are combined. */
export function numberType(terms: readonly Term[], name: string): DataType {
  const other = terms.find(({ type }) => !isNumeric(type) && type.kind !== "null" && type.kind !== "decimal");
  if (other) throw wrongType(name, "numbers", other);
  const type = sharedType(terms, name);
  // The result of arithmetic on a duration need not be one, nor have its unit.
  return type.kind === "null" ? INT32 : durationUnit(type) ? INT64 : type;
}

/** Integers are left as they are, since one that the result's type cannot hold may still give a result that it can. */
const as = (type: DataType, terms: readonly Term[]) =>
  terms.map((term) => (isInteger(type) && isInteger(term.type) ? term : cast(term, type)));

/** An operation whose result has its operands' type. With none for integers, they become float64. */
const keeping = (arity: number, forFloats: FloatOperation, forIntegers?: IntegerOperation) =>
  rule(arity, arity, (terms, name) => {
    const timed = combineTimes(terms, name);
    if (timed) return timed;
    const shared = numberType(terms, name);
    if (isInteger(shared) && forIntegers) return onIntegers(shared, as(shared, terms), name, forIntegers);
    const type = isInteger(shared) ? FLOAT64 : shared;
    return onFloats(type, as(type, terms), forFloats);
  });

const inKernel = (arity: number, operation: IntegerOperation) => keeping(arity, { run: operation.kernel! }, operation);

const real = (arity: number, operation: FloatOperation, type = FLOAT64) =>
  rule(arity, arity, (terms, name) => {
    numberType(terms, name);
    return onFloats(type, as(FLOAT64, terms), operation);
  });

const roundFloats: Loop = (out, a, b, mask) => {
  let [digits, scale] = [0, 1];
  for (let row = 0; row < out.length; row++) {
    if (b[row & mask] !== digits) {
      digits = b[row & mask];
      scale = 10 ** Math.abs(digits);
    }
    const x = a[row];
    const rounded = digits < 0 ? roundHalfAway(x / scale) * scale : roundHalfAway(x * scale) / scale;
    out[row] = Number.isFinite(rounded) ? rounded : digits < 0 && Number.isFinite(x) ? 0 : x;
  }
};

function roundInteger(x: bigint, digits: bigint): bigint {
  const scale = 10n ** (digits >= 0n ? 0n : digits < -40n ? 40n : -digits);
  return ((x + (x < 0n ? -scale : scale) / 2n) / scale) * scale;
}

function round([value, digits = constant(INT32, 0)]: readonly Term[], name: string): Term {
  if (!isInteger(numberType([digits], name))) throw wrongType(name, "a whole number of digits", digits);
  const type = numberType([value], name);
  const terms = [cast(value, type), cast(digits, INT64)];
  if (!isInteger(type)) return onFloats(type, terms, { run: roundFloats });
  const changesNothing = typeof terms[1].literal === "bigint" && terms[1].literal >= 0n;
  return onIntegers(type, terms, name, { kernel: changesNothing ? OPERATION.floor : undefined, exact: roundInteger });
}

// JavaScript makes a power of 1 or -1 undefined at infinity, where C makes it 1.
const power = real(
  2,
  each((a, b) => (Math.abs(a) === 1 && !Number.isFinite(b) ? 1 : a ** b)),
);
const unchanged = (a: bigint) => a;
const ceil = inKernel(1, { kernel: OPERATION.ceil, exact: unchanged });
const log10 = real(1, each(Math.log10));
const logToBase = real(
  2,
  each((base, x) => Math.log10(x) / Math.log10(base)),
);
const PLATFORM_FUNCTIONS = ["exp", "sin", "cos", "tan", "asin", "acos", "atan", "log2"] as const;

export const ARITHMETIC: Rules = {
  "+": inKernel(2, ADD),
  "-": inKernel(2, SUBTRACT),
  "*": inKernel(2, MULTIPLY),
  "/": keeping(2, { run: OPERATION.divide }),
  "//": keeping(
    2,
    each((a, b) => (b === 0 ? Number.NaN : a / b)),
    DIVIDE,
  ),
  "%": keeping(
    2,
    each((a, b) => a % b),
    { kernel: OPERATION.remainder, exact: (a, b) => (b ? a % b : null) },
  ),
  "UNARY -": inKernel(1, { kernel: OPERATION.negate, exact: (a) => -a }),
  "UNARY +": keeping(
    1,
    each((a) => a),
    { kernel: OPERATION.floor, exact: unchanged },
  ),
  "^": power,
  "**": power,
  pow: power,
  power,
  abs: inKernel(1, { kernel: OPERATION.abs, exact: (a) => (a < 0n ? -a : a) }),
  floor: inKernel(1, { kernel: OPERATION.floor, exact: unchanged }),
  ceil,
  ceiling: ceil,
  round: rule(1, 2, round),
  ln: real(1, { run: logarithms, refuses: (a) => a <= 0 && `${a} has no logarithm.` }),
  sqrt: real(1, { run: OPERATION.sqrt, refuses: (a) => a < 0 && `${a} has no square root.` }),
  ...Object.fromEntries(PLATFORM_FUNCTIONS.map((name) => [name, real(1, each(Math[name]))])),
  log10,
  log: rule(1, 2, (terms, name) => (terms.length === 1 ? log10 : logToBase).plan(terms, name)),
  atan2: real(2, each(Math.atan2)),
  pi: rule(0, 0, () => ({ ...constant(FLOAT64, Math.PI), literal: undefined })),
  radians: real(
    1,
    each((a) => a * (Math.PI / 180)),
  ),
  degrees: real(
    1,
    each((a) => a * (180 / Math.PI)),
  ),
  sign: real(1, each(Math.sign), { kind: "int8" }),
  isinf: real(
    1,
    each((a) => +(Math.abs(a) === Number.POSITIVE_INFINITY)),
    BOOL,
  ),
  isfinite: real(
    1,
    each((a) => +Number.isFinite(a)),
    BOOL,
  ),
};
