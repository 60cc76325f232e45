import { type BytesVector, type FlatVector, type Scope, sumOf, type Vector, vectorBytes } from "@millrace/core";
import { hashValues, rangesOfSearches, VERSION_ENTRY_BYTES } from "@millrace/kernels";
import { type TableUse, valueBytes } from "@millrace/ops";

/** Splits a table that does not fit, so that every key's answer lies in the key's own part. */
export interface TableParts {
  readonly count: number;
  /** The parts of the table's next rows. All must have been given before any key is. */
  ofRows(scope: Scope, keys: FlatVector, values: readonly Vector[]): Int32Array;
  ofKeys(scope: Scope, keys: FlatVector): Int32Array;
}

function byHash(count: number): TableParts {
  function partsOf(scope: Scope, keys: FlatVector): Int32Array {
    const hashes = hashValues(scope, keys);
    const parts = scope.allocate(Int32Array, keys.length);
    for (let row = 0; row < parts.length; row++) parts[row] = (hashes[row] >>> 1) % count;
    return parts;
  }
  return { count, ofRows: partsOf, ofKeys: partsOf };
}

/** Versions are cut into ranges of one size, so one key may have more of them than fit. */
function byRange(use: TableUse, count: number): TableParts {
  const partBytes = (use.table.keyBytes + valueBytes(use)) / count;
  const firsts = new Uint8Array((count - 1) * VERSION_ENTRY_BYTES);
  let [part, filledBytes] = [0, 0];
  return {
    count,
    ofRows(scope, keys, values) {
      const { bytes, offsets, length } = keys as BytesVector;
      const rowBytes = VERSION_ENTRY_BYTES + sumOf(values, vectorBytes) / length;
      const parts = scope.allocate(Int32Array, length);
      for (let row = 0; row < length; row++, filledBytes += rowBytes) {
        if (filledBytes >= (part + 1) * partBytes && part + 1 < count)
          firsts.set(bytes.subarray(offsets[row], offsets[row + 1]), VERSION_ENTRY_BYTES * part++);
        parts[row] = part;
      }
      return parts;
    },
    ofKeys: (scope, keys) => rangesOfSearches(scope, keys, firsts.subarray(0, VERSION_ENTRY_BYTES * part)),
  };
}

export const tablePartsFor = (use: TableUse, count: number): TableParts =>
  use.hasVersions ? byRange(use, count) : byHash(count);
