import { type DataType, elementType, INT64, isInteger, isNumber, sameType } from "@millrace/core";
import type { Column } from "./nodes.ts";

/** The type that a column had at the fit. Later data may make its own type wider. */
export const fittedColumnType = ({ fitted, slot, type }: Column): DataType =>
  fitted?.slot === slot ? fitted.type : type;

/** The same, of its scalars or list elements. */
export const fittedTypeOf = (column: Column): DataType => elementType(fittedColumnType(column));

export function withFittedType(column: Column, type: DataType | undefined): Column {
  const isOwn = !type || sameType(type, column.type);
  return isOwn && !column.fitted ? column : { ...column, fitted: isOwn ? undefined : { slot: column.slot, type } };
}

/** Whether its numbers are of another kind than at the fit, so that equal values may not act alike. */
export function changedKind(column: Column): boolean {
  const [fitted, type] = [fittedTypeOf(column), elementType(column.type)];
  return isNumber(fitted) && !sameType(fitted, type) && !(isInteger(fitted) && isInteger(type));
}

export const isSingle = ({ kind }: DataType): boolean => kind === "float32" || kind === "float16";

/** The widest type of a number's kind, in which it hashes and compares as it does in its own. */
export const widestOf = (type: DataType): DataType => (isInteger(type) && type.kind !== "uint64" ? INT64 : type);
