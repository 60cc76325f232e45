import { commonType, type DataType, durationUnit, type Field, isUnread, matchingField, sameType } from "@millrace/core";

function mergeFields(ours: readonly Field[], theirs: readonly Field[], forConflict?: DataType): DataType | undefined {
  const types = new Map(ours.map(({ name, type }) => [name, type]));
  for (const { name: spelling, type } of theirs) {
    const name = matchingField(spelling, theirs, ours)?.name ?? spelling;
    const merged = mergedType(types.get(name) ?? type, type, forConflict) ?? forConflict;
    if (!merged) return undefined;
    types.set(name, merged);
  }
  return { kind: "struct", fields: [...types].map(([name, type]) => ({ name, type })) };
}

/**
 * The type that holds a column of two files. Unlike `commonType`, it takes the fields of both structs. A field that has
 * no such type gets `forConflict`, if that is given.
 */
export function mergedType(a: DataType, b: DataType, forConflict?: DataType): DataType | undefined {
  if (isUnread(a)) return a;
  if (a.kind === "timestamp" && b.kind === "timestamp" && a.zone !== b.zone)
    return commonType({ ...a, zone: undefined }, { ...b, zone: undefined });
  if (sameType(a, b)) return a;
  if (a.kind === "struct" && b.kind === "struct") return mergeFields(a.fields, b.fields, forConflict);
  if (a.kind === "list" && b.kind === "list" && a.map === b.map) {
    const { size, ...list } = a;
    const element = mergedType(a.element, b.element, forConflict);
    return element && { ...list, element, ...(size === b.size && size !== undefined && { size }) };
  }
  // Nothing says which unit plain numbers are in.
  if (!durationUnit(a) !== !durationUnit(b) && a.kind !== "null" && b.kind !== "null") return undefined;
  return commonType(a, b);
}
