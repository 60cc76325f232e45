// IN, for a long list of literals.
import {
  BOOL,
  type DataType,
  type FlatVector,
  fixedVector,
  integerRange,
  isInteger,
  type Scope,
  type Value,
  valueAt,
  vectorOf,
} from "@millrace/core";
import { canonicalKeys, foundFlags, KeyTable } from "@millrace/kernels";
import { strict, type Term } from "./term.ts";

/** A literal as `valueAt` would give it from a column of this type, or none if no such column can hold it. */
function asHeld(type: DataType, value: Value): Value[] {
  if (value === null) return [];
  if (type.kind === "float32") return [Math.fround(value as number)];
  if (!isInteger(type)) return [value];
  const [least, most] = integerRange(type.kind);
  const whole = BigInt(value as number | bigint);
  return whole < least || whole > most ? [] : [type.kind.endsWith("64") ? whole : Number(whole)];
}

function findInTable(scope: Scope, values: FlatVector, keys: readonly Value[]): Uint8Array {
  using table = new KeyTable(scope.arena, scope.owner, values.type);
  table.intern(scope, canonicalKeys(scope, vectorOf(scope, values.type, keys) as FlatVector));
  return foundFlags(scope, table.find(scope, canonicalKeys(scope, values)));
}

/** The literals have the subject's type, except that integers may be of any. */
export function isListed(subject: Term, literals: readonly Value[]): Term {
  const keys = literals.flatMap((value) => asHeld(subject.type, value));
  const set = new Set(keys);
  // Text that is not well formed is equal as bytes where it is not as strings, and the reverse.
  const needsTable = keys.some((key) => typeof key === "string" && /[\p{Cs}\ufffd]/u.test(key));
  const hasNull = literals.includes(null);
  return strict(BOOL, [subject], (scope, [vector], outcome) => {
    const found = scope.allocate(Int32Array, vector.length);
    // A table lasts only as long as the batch, so it does not pay for a few served rows.
    if (vector.length > keys.length || needsTable) found.set(findInTable(scope, vector, keys));
    else for (let row = 0; row < found.length; row++) found[row] = +set.has(valueAt(vector, row));
    // A value might be the one that NULL stands for.
    for (let row = 0; hasNull && row < found.length; row++) if (!found[row]) outcome.drop(row);
    return fixedVector(BOOL, found);
  });
}
