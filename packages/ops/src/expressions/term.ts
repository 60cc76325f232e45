// What a checked expression is made of, and the pieces that its operators and functions share.
import {
  allocateFixed,
  type DataType,
  dataError,
  type FixedVector,
  type FlatVector,
  type PlainVector,
  type Scope,
  typeName,
  usageError,
  type Value,
} from "@millrace/core";
import { bothValid, repeat } from "@millrace/kernels";
import { numbersOf, wordsOf } from "../statistics/numbers.ts";

/** Some rows to evaluate. */
export interface Frame {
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
  evaluate(frame: Frame): PlainVector;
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
  evaluate: ({ scope, rows }) => repeat(scope, type, value, rows),
});

export const wrongType = (name: string, wanted: string, { type }: Term): Error =>
  usageError(`${name.replace(/^UNARY /, "")} needs ${wanted}, but this is ${typeName(type)}. Convert it with CAST.`);

/** The rows that have a result, as an operation works through them. */
export class Outcome {
  valid: Uint8Array | null;
  readonly #frame: Frame;
  #owned = false;

  constructor(frame: Frame, operands: readonly PlainVector[]) {
    this.#frame = frame;
    this.valid = operands.reduce((valid: Uint8Array | null, next) => bothValid(frame.scope, valid, next.valid), null);
  }

  has(row: number): boolean {
    return this.valid === null || this.valid[row] === 1;
  }

  drop(row: number): void {
    if (!this.#owned) {
      const { scope, rows } = this.#frame;
      this.valid = this.valid ? scope.copy(Uint8Array, this.valid) : scope.allocate(Uint8Array, rows).fill(1);
      this.#owned = true;
    }
    this.valid![row] = 0;
  }

  /** An error if the row's result is wanted. Otherwise it is missing. */
  fail(row: number, message: string): void {
    if (this.has(row) && this.#frame.live?.[row] !== 0) throw dataError(message);
    this.drop(row);
  }
}

/** A term that is missing wherever an operand is. `compute` need not set the validity of its result. */
export function strict<Operand extends PlainVector = FlatVector>(
  type: DataType,
  operands: readonly Term[],
  compute: (scope: Scope, vectors: readonly Operand[], outcome: Outcome) => PlainVector,
): Term {
  return {
    type,
    evaluate(frame) {
      const vectors = operands.map((operand) => operand.evaluate(frame) as Operand);
      const outcome = new Outcome(frame, vectors);
      const result = compute(frame.scope, vectors, outcome);
      return { ...result, type, valid: outcome.valid };
    },
  };
}

/** Always float64, so that the loops over them see one kind of array. */
export function doublesOf(scope: Scope, vector: FlatVector): Float64Array {
  const numbers = numbersOf(scope, vector);
  if (numbers instanceof Float64Array) return numbers;
  const doubles = scope.allocate(Float64Array, numbers.length);
  doubles.set(numbers);
  return doubles;
}

/** Stores numbers as a fixed-width type. A NaN becomes missing. For an integer type they are whole, and fit. */
export function fromDoubles(scope: Scope, type: DataType, doubles: Float64Array, outcome: Outcome): FixedVector {
  for (let row = 0; row < doubles.length; row++) if (Number.isNaN(doubles[row])) outcome.drop(row);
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
