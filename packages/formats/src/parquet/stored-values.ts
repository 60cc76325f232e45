// Between the forms that values have in a page and in a vector.
import {
  allocateFixed,
  arrayTypeOf,
  type BytesVector,
  bytesOf,
  bytesVector,
  type DataType,
  dataError,
  decimalWidth,
  type FlatVector,
  fixedVector,
  type Scope,
  typeName,
} from "@millrace/core";
import { evenOffsets, kernelsOf } from "@millrace/kernels";
import { fromHalf, toHalf } from "../float16.ts";
import { PHYSICAL } from "./constants.ts";
import { damaged } from "./damage.ts";
import type { Leaf } from "./schema.ts";

function decimals(scope: Scope, type: DataType & { kind: "decimal" }, stored: BytesVector, littleEndian: boolean) {
  const { length, offsets, bytes } = stored;
  const width = decimalWidth(type.precision);
  const out = scope.allocate(Uint8Array, length * width);
  if (
    !kernelsOf(scope).resizeIntegers(offsets.byteOffset, bytes.byteOffset, length, +littleEndian, width, out.byteOffset)
  )
    throw damaged(`a value does not fit ${typeName(type)}`);
  return bytesVector(type, evenOffsets(scope, length, width), out);
}

/** Values of `leaf.width` bytes each. `records` is shared if it is `aligned` and already has the vector's form. */
export function fromRecords(
  scope: Scope,
  { type, physical, width }: Leaf,
  records: Uint8Array,
  aligned = false,
): FlatVector {
  const count = records.length / width;
  const arrayType = arrayTypeOf(type);
  if (!arrayType) {
    const stored = bytesVector(type, evenOffsets(scope, count, width), records);
    return type.kind === "decimal" ? decimals(scope, type, stored, physical !== PHYSICAL.fixedByteArray) : stored;
  }
  if (arrayType.BYTES_PER_ELEMENT === width) {
    return fixedVector(
      type,
      aligned ? new arrayType(scope.arena.buffer, records.byteOffset, count) : scope.copy(arrayType, records),
    );
  }
  const vector = allocateFixed(scope, type, count);
  const { values } = vector;
  if (type.kind === "float16") {
    for (let row = 0; row < count; row++) values[row] = fromHalf(records[2 * row] | (records[2 * row + 1] << 8));
  } else if (type.kind === "time") kernelsOf(scope).widen(records.byteOffset, 0, count, values.byteOffset);
  else if (
    !kernelsOf(scope).decodeInt96(records.byteOffset, count, +("unit" in type && type.unit === "us"), values.byteOffset)
  ) {
    throw dataError(
      "An INT96 timestamp lies outside 1677 to 2262, the range of nanoseconds. Read the column as microseconds, with --type COLUMN=timestamp[us].",
    );
  }
  return vector;
}

/** Byte arrays that are all present, from offset 0. */
export function fromByteArrays(scope: Scope, leaf: Leaf, stored: BytesVector): FlatVector {
  const { type, physical, width } = leaf;
  if (physical === PHYSICAL.byteArray)
    return type.kind === "decimal" ? decimals(scope, type, stored, false) : { ...stored, type };
  if (stored.offsets.some((offset, row) => offset !== row * width))
    throw damaged("a value is not of its column's fixed length");
  return fromRecords(scope, leaf, stored.bytes.subarray(0, stored.length * width));
}

/** Values that are all present, as a page holds them. Undefined for those that need their lengths written too. */
export function toRecords(scope: Scope, vector: FlatVector): Uint8Array | undefined {
  const { type, length } = vector;
  if (vector.layout === "bytes") {
    const isFixed = type.kind === "decimal" || type.kind === "fixedBinary";
    return isFixed ? vector.bytes.subarray(vector.offsets[0], vector.offsets[length]) : undefined;
  }
  const isHalf = type.kind === "float16";
  if (!isHalf && !(type.kind === "time" && type.unit === "ms")) return bytesOf(vector.values);
  const narrow = isHalf ? scope.allocate(Uint16Array, length) : scope.allocate(Int32Array, length);
  for (let row = 0; row < length; row++)
    narrow[row] = isHalf ? toHalf(vector.values[row] as number) : Number(vector.values[row]);
  return bytesOf(narrow);
}
