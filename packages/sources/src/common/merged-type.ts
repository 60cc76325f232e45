import { commonType, type DataType, durationUnit, type Field, matchingField, sameType } from "@millrace/core";

function mergeFields(ours: readonly Field[], theirs: readonly Field[]): DataType | undefined {
  const types = new Map(ours.map(({ name, type }) => [name, type]));
  for (const { name: spelling, type } of theirs) {
    const name = matchingField(spelling, theirs, ours)?.name ?? spelling;
    const merged = mergedType(types.get(name) ?? type, type);
    if (!merged) return undefined;
    types.set(name, merged);
  }
  return { kind: "struct", fields: [...types].map(([name, type]) => ({ name, type })) };
}

/** The type that holds a column of two files. Unlike `commonType`, it takes the fields of both structs. */
export function mergedType(a: DataType, b: DataType): DataType | undefined {
  if (a.kind === "timestamp" && b.kind === "timestamp" && a.zone !== b.zone)
    return commonType({ ...a, zone: undefined }, { ...b, zone: undefined });
  if (sameType(a, b)) return a;
  if (a.kind === "struct" && b.kind === "struct") return mergeFields(a.fields, b.fields);
  if (a.kind === "list" && b.kind === "list" && a.map === b.map) {
    const { size, ...list } = a;
    const element = mergedType(a.element, b.element);
    return element && { ...list, element, ...(size === b.size && size !== undefined && { size }) };
  }
  // Nothing says which unit plain numbers are in.
  if (!durationUnit(a) !== !durationUnit(b) && a.kind !== "null" && b.kind !== "null") return undefined;
  return commonType(a, b);
}
