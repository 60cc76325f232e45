// Marks the first row with each key. A mark is a value that is present, so `keepPresent` drops the other rows.
import {
  dataError,
  type FixedVector,
  type FlatVector,
  fixedVector,
  INT32,
  type Scope,
  type Vector,
} from "@millrace/core";
import { address, flatten, kernelsOf, take } from "@millrace/kernels";
import { groupBounds, orderOf } from "./groups.ts";

const noMarks = (scope: Scope, rows: number) =>
  fixedVector(INT32, scope.zeros(Int32Array, rows), scope.zeros(Uint8Array, rows));

/** For the whole dataset at once. */
export function markFirsts(scope: Scope, given: Vector): Vector {
  const keys = flatten(scope, given) as FlatVector;
  const marks = noMarks(scope, keys.length);
  const order = orderOf(scope, [{ values: keys }]);
  for (const start of groupBounds(scope, [take(scope, keys, order)]).subarray(0, -1)) marks.valid![order[start]] = 1;
  return marks;
}

/**
 * For a batch of rows with these `ordinals`, of which earlier stages have listed the first ones in order: by ordinal,
 * and by which copy of its row each is.
 */
export function markListed(scope: Scope, ordinals: FixedVector, listed: FixedVector, copies: Int32Array): Vector {
  const { length } = ordinals;
  const marks = noMarks(scope, length);
  const wanted = [address(scope, listed.values), address(scope, copies), copies.length] as const;
  if (!kernelsOf(scope).markListedRows(address(scope, ordinals.values), length, ...wanted, marks.valid!.byteOffset))
    throw dataError(
      "An earlier step kept other rows when it ran again. A plugin must give the same results each time.",
    );
  return marks;
}
