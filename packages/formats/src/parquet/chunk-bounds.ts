import { bytesVector, isNested, MillraceError, type Scope, type Value, valueAt } from "@millrace/core";
import { PHYSICAL } from "./constants.ts";
import type { Footer } from "./footer.ts";
import type { Leaf, ParquetField } from "./schema.ts";
import { fromByteArrays } from "./stored-values.ts";

/** What a footer's statistics say of a scalar column in one row group. */
export interface ChunkBounds {
  readonly nullCount?: number;
  readonly range?: readonly [min: Value, max: Value];
}

/** Undefined for a bound that is absent or malformed, or of a type that has no order. */
function readBound(scope: Scope, leaf: Leaf, bytes: Uint8Array | undefined): Value | undefined {
  if (!bytes || leaf.physical === PHYSICAL.int96) return undefined;
  if (leaf.physical === PHYSICAL.boolean) return bytes.length === 1 ? bytes[0] !== 0 : undefined;
  // Writers cut long text short, perhaps within a character.
  if (leaf.type.kind === "string" || leaf.type.kind === "binary") return bytes;
  using temporary = scope.fork();
  const offsets = temporary.copy(Int32Array, Int32Array.of(0, bytes.length));
  const stored = bytesVector(leaf.type, offsets, temporary.copy(Uint8Array, bytes));
  try {
    return valueAt(fromByteArrays(temporary, leaf, stored), 0);
  } catch (error) {
    if (error instanceof MillraceError) return undefined;
    throw error;
  }
}

export function chunkBounds(scope: Scope, footer: Footer, field: ParquetField, group: number): ChunkBounds {
  if (isNested(field.type)) return {};
  const [leaf] = field.leaves;
  const { nullCount, ...stored } = footer.chunk(group, leaf.index).statistics;
  const [min, max] = [stored.min, stored.max].map((bytes) => readBound(scope, leaf, bytes));
  return { nullCount, range: min === undefined || max === undefined ? undefined : [min, max] };
}
