// What a checked expression is made of, and the pieces that its operators and functions share.
import {
  allocateFixed,
  type DataType,
  dataError,
  type FixedVector,
  type FlatVector,
  fixedVector,
  type PlainVector,
  type Scope,
  typeName,
  usageError,
  type Value,
  vectorOf,
  wordsOf,
} from "@millrace/core";
import { address, bothValid, copyOfValidity, kernelsOf, repeat } from "@millrace/kernels";

/** Some rows to evaluate. */
export interface Batch {
  readonly scope: Scope;
  readonly rows: number;
  readonly columns: readonly PlainVector[];
  /** The rows whose result is wanted, or null for all. CASE and AND guard the others, which must not raise errors. */
  readonly live: Uint8Array | null;
}

export interface Term {
  readonly type: DataType;
  /** Set for a literal, which takes the type of what it is used with. */
  readonly literal?: Value;
  /** Set if every row has the same value, so that one row of it can stand for all. */
  readonly isConstant?: boolean;
  /** Set for an interval. Its value is its microseconds, and any months are kept apart. */
  readonly interval?: { readonly months?: Term };
  evaluate(batch: Batch): PlainVector;
}

/** An operator or a function. `plan` checks the operands' types. */
export interface Rule {
  readonly arity: readonly [least: number, most: number];
  plan(operands: readonly Term[], name: string): Term;
}
export type Rules = Readonly<Record<string, Rule>>;

export const ANY_NUMBER = Number.POSITIVE_INFINITY;
export const rule = (least: number, most: number, plan: Rule["plan"]): Rule => ({ arity: [least, most], plan });

export const constant = (type: DataType, value: Value): Term => ({
  type,
  literal: value,
  isConstant: true,
  evaluate: ({ scope, rows }) =>
    rows === 1 ? (vectorOf(scope, type, [value]) as PlainVector) : repeat(scope, type, value, rows),
});

export const wrongType = (name: string, wanted: string, { type }: Term): Error =>
  usageError(`${name.replace(/^UNARY /, "")} needs ${wanted}, but this is ${typeName(type)}. Convert it with CAST.`);

/** For an argument that settles how the others are treated, such as a format. */
export function quotedText({ literal }: Term, name: string, what: string): string {
  if (typeof literal === "string") return literal;
  throw usageError(`${name} needs ${what} as text in 'single quotes', the same for every row.`);
}

/** The rows that have a result, as an operation works through them. */
export class Outcome {
  valid: Uint8Array | null;
  readonly rows: number;
  readonly #batch: Batch;
  #owned = false;

  constructor(batch: Batch, operands: readonly PlainVector[]) {
    this.#batch = batch;
    this.rows = batch.rows;
    this.valid = null;
    for (const { length, valid } of operands) {
      if (length === batch.rows) this.valid = bothValid(batch.scope, this.valid, valid);
      else if (valid?.[0] === 0) this.valid = batch.scope.zeros(Uint8Array, batch.rows);
    }
  }

  has(row: number): boolean {
    return this.valid === null || this.valid[row] === 1;
  }

  drop(row: number): void {
    if (!this.#owned) {
      const { scope, rows } = this.#batch;
      this.valid = copyOfValidity(scope, { valid: this.valid, length: rows });
      this.#owned = true;
    }
    this.valid![row] = 0;
  }

  /** An error if the row's result is wanted. Otherwise it is missing. */
  fail(row: number, message: string): void {
    if (this.has(row) && this.#batch.live?.[row] !== 0) throw dataError(message);
    this.drop(row);
  }

  /** Runs a kernel that lists, at the address it is given, the rows that it cannot do. Those with operands are settled. */
  settle(kernel: (faults: number) => number, settleRow: (row: number) => void): void {
    const faults = this.#batch.scope.allocate(Int32Array, this.rows);
    for (let at = 0, count = kernel(faults.byteOffset); at < count; at++)
      if (this.has(faults[at])) settleRow(faults[at]);
  }
}

/** A constant as a single row, and any other term in full. */
export function evaluateOnce(term: Term, batch: Batch): PlainVector {
  const { scope, rows, live } = batch;
  if (!term.isConstant || rows < 2) return term.evaluate(batch);
  return term.evaluate({ ...batch, rows: 1, live: !live || live.includes(1) ? null : scope.zeros(Uint8Array, 1) });
}

/** What a kernel is given to AND its row numbers with, so that a single row serves for all. */
export const maskOf = ({ length }: { readonly length: number }): number => (length === 1 ? 0 : -1);

type Computation<Operand> = (scope: Scope, vectors: readonly Operand[], outcome: Outcome) => PlainVector;

/**
 * A term that is missing wherever an operand is. `compute` need not set the validity of its result. From the operand
 * `broadcastFrom` on, a constant is given to it as a single row.
 */
export function strict<Operand extends PlainVector = FlatVector>(
  type: DataType,
  operands: readonly Term[],
  compute: Computation<Operand>,
  broadcastFrom = operands.length,
): Term {
  return {
    type,
    isConstant: operands.every(({ isConstant }) => isConstant),
    evaluate(batch) {
      const vectors = operands.map(
        (operand, at) => (at < broadcastFrom ? operand.evaluate(batch) : evaluateOnce(operand, batch)) as Operand,
      );
      const outcome = new Outcome(batch, vectors);
      const result = compute(batch.scope, vectors, outcome);
      return { ...result, type, valid: outcome.valid };
    },
  };
}

/** Evaluates `subject` once, for a term that uses it several times. */
export function sharing(subject: Term, plan: (shared: Term) => Term): Term {
  let current: PlainVector;
  const term = plan(subject.literal === undefined ? { type: subject.type, evaluate: () => current } : subject);
  return {
    type: term.type,
    evaluate(batch: Batch) {
      current = subject.evaluate(batch);
      return term.evaluate(batch);
    },
  };
}

/** The same values under another type, which is stored in the same way. */
export const retyped = (term: Term, type: DataType): Term => strict(type, [term], (_scope, [vector]) => vector);

/** A vector that a kernel fills, at the address that it is given. */
export function filled(scope: Scope, type: DataType, rows: number, kernel: (out: number) => void): FixedVector {
  const vector = allocateFixed(scope, type, rows);
  kernel(vector.values.byteOffset);
  return vector;
}

/** Stores numbers as a fixed-width type. A NaN becomes missing. For an integer type they are whole, and fit. */
export function fromDoubles(scope: Scope, type: DataType, doubles: Float64Array, outcome: Outcome): FixedVector {
  if (kernelsOf(scope).hasNaN(address(scope, doubles), 8, doubles.length))
    for (let row = 0; row < doubles.length; row++) if (Number.isNaN(doubles[row])) outcome.drop(row);
  if (type.kind === "float64") return fixedVector(type, doubles);
  const vector = allocateFixed(scope, type, doubles.length);
  const { values } = vector;
  if (!(values instanceof BigInt64Array || values instanceof BigUint64Array)) values.set(doubles);
  else {
    for (let row = 0, words = wordsOf(values); row < doubles.length; row++) {
      words[2 * row] = doubles[row];
      words[2 * row + 1] = Math.floor(doubles[row] / 2 ** 32);
    }
  }
  return vector;
}
