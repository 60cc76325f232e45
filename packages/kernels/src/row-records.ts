import {
  allocateFixed,
  arrayTypeOf,
  BINARY,
  type BytesVector,
  bytesVector,
  type DataType,
  type FixedVector,
  type Scope,
  sumOf,
} from "@millrace/core";
import { checkOffset, evenOffsets } from "./rows.ts";
import { address, kernelsOf } from "./runtime.ts";

export const flagBytesOf = ({ length }: readonly unknown[]): number => Math.ceil(length / 8);

/** The size of a record of these fixed-width types. */
export const recordBytesOf = (types: readonly DataType[]): number =>
  sumOf(types, (type) => arrayTypeOf(type)!.BYTES_PER_ELEMENT) + flagBytesOf(types);

/** The address of their description for the kernels. */
export function describeColumns(scope: Scope, columns: readonly FixedVector[]): number {
  const described = scope.allocate(Uint32Array, 3 * columns.length);
  for (const [at, { values, valid }] of columns.entries()) {
    described[3 * at] = address(scope, values);
    described[3 * at + 1] = values.BYTES_PER_ELEMENT;
    described[3 * at + 2] = address(scope, valid);
  }
  return described.byteOffset;
}

/** One byte array for each row, with its values and which of them are missing. */
export function packRecords(scope: Scope, columns: readonly FixedVector[]): BytesVector {
  const [{ length }] = columns;
  const recordBytes = recordBytesOf(columns.map(({ type }) => type));
  const records = scope.allocate(Uint8Array, checkOffset(length * recordBytes));
  kernelsOf(scope).packRecords(
    describeColumns(scope, columns),
    columns.length,
    length,
    recordBytes,
    records.byteOffset,
  );
  return bytesVector(BINARY, evenOffsets(scope, length, recordBytes), records);
}

/** The reverse of `packRecords`. */
export const unpackRecords = (scope: Scope, given: BytesVector, types: readonly DataType[]): FixedVector[] =>
  unpackFrom(scope, address(scope, given.bytes) + given.offsets[0], given.length, types);

/** As `unpackRecords`, for records that lie end to end from an address. */
export function unpackFrom(scope: Scope, records: number, length: number, types: readonly DataType[]): FixedVector[] {
  const kernels = kernelsOf(scope);
  const recordBytes = recordBytesOf(types);
  const missing = scope.allocate(Uint8Array, flagBytesOf(types));
  kernels.findMissingFields(records, length, recordBytes, missing.length, missing.byteOffset);
  const columns = types.map((type, at) =>
    allocateFixed(scope, type, length, (missing[at >> 3] >> (at & 7)) & 1 ? scope.allocate(Uint8Array, length) : null),
  );
  kernels.unpackRecords(describeColumns(scope, columns), columns.length, length, recordBytes, records);
  return columns;
}
