import {
  type DataType,
  dataError,
  elementType,
  type Field,
  quote,
  type TimeUnit,
  withElementType,
} from "@millrace/core";
import { CONVERTED, LOGICAL, PHYSICAL, REPETITION } from "./constants.ts";
import { damaged, LIMITS } from "./damage.ts";
import { leafTypeFields, readLeafType, storedWidth } from "./leaf-types.ts";
import type { ThriftStruct } from "./thrift-reader.ts";
import type { ThriftFields } from "./thrift-writer.ts";

/** A list or struct on the way to a leaf. It is present where the definition level reaches `present`. */
export interface Container {
  readonly kind: "list" | "struct";
  readonly present: number;
}

/** One stored column: a scalar field, or a scalar inside a nested one. */
export interface Leaf {
  /** Its place among a row group's chunks. */
  readonly index: number;
  readonly type: DataType;
  readonly physical: number;
  /** The bytes of a stored value, if they are all of one size. */
  readonly width: number;
  readonly containers: readonly Container[];
  readonly maxDefinition: number;
  readonly maxRepetition: number;
}

export interface ParquetField extends Field {
  readonly leaves: readonly Leaf[];
  /** If its writer gave ids: its own, and then those of the fields of the structs within it, parents first. */
  readonly ids?: readonly (number | undefined)[];
}

/** INT96 has no unit of its own. Where a coarser one than nanoseconds is wanted, that reaches further in time. */
export function withInt96Unit(field: ParquetField, wanted: DataType): ParquetField {
  const [leaf, other] = field.leaves;
  const element = elementType(wanted);
  if (other || leaf?.physical !== PHYSICAL.int96 || element.kind !== "timestamp" || element.unit === "ns") return field;
  const type = { kind: "timestamp", unit: "us", utc: false } as const;
  return { ...field, type: withElementType(field.type, type), leaves: [{ ...leaf, type }] };
}

interface Node {
  readonly name: string;
  readonly element: ThriftStruct;
  readonly children: readonly Node[];
}

function readTree(elements: readonly ThriftStruct[]): Node {
  let next = 0;
  const readNode = (depth: number): Node => {
    if (depth > LIMITS.nesting)
      throw dataError(`Its schema is nested more than ${LIMITS.nesting} deep, which is the limit.`);
    const element = elements[next++];
    const count = element?.count(5, "a number of columns", 0);
    if (!element || count > elements.length - next) throw damaged("its schema is incomplete");
    return { name: element.text(4) ?? "", element, children: Array.from({ length: count }, () => readNode(depth + 1)) };
  };
  return readNode(0);
}

const repetitionOf = (node: Node) => node.element.number(3) ?? REPETITION.required;

/** The repeated child of a group that is annotated as a list or a map. */
function annotatedItems({ element, children }: Node): { items: Node; map: boolean } | undefined {
  const logical = element.struct(10);
  const converted = element.number(6);
  const map = !!logical?.struct(LOGICAL.map) || converted === CONVERTED.map || converted === CONVERTED.mapKeyValue;
  const annotated = map || logical?.struct(LOGICAL.list) || converted === CONVERTED.list;
  return annotated && children.length === 1 && repetitionOf(children[0]) === REPETITION.repeated
    ? { items: children[0], map }
    : undefined;
}

/** Turns a footer's flat list of SchemaElements into fields, by the format's rules for old and new list shapes. */
export function readSchema(elements: readonly ThriftStruct[], int96Unit: TimeUnit): ParquetField[] {
  const leaves: Leaf[] = [];
  let ids: (number | undefined)[] = [];

  function fieldOf(node: Node, containers: Container[], level: number): Field {
    ids.push(node.element.number(9));
    return { name: node.name, type: fieldType(node, containers, level) };
  }

  const listOf = (containers: Container[], present: number, element: (inner: Container[]) => DataType) =>
    ({ kind: "list", element: element([...containers, { kind: "list", present }]) }) as const;

  function fieldType(node: Node, containers: Container[], level: number): DataType {
    if (repetitionOf(node) === REPETITION.repeated)
      return listOf(containers, level, (inner) => contentType(node, inner, level + 1));
    return contentType(node, containers, repetitionOf(node) === REPETITION.optional ? level + 1 : level);
  }

  function contentType(node: Node, containers: Container[], level: number): DataType {
    const { element, children } = node;
    if (children.length === 0) {
      const type = readLeafType(element, int96Unit);
      const maxRepetition = containers.filter(({ kind }) => kind === "list").length;
      const [physical, width] = [element.count(1, "a column's type"), storedWidth(element)];
      leaves.push({ index: leaves.length, type, physical, width, containers, maxDefinition: level, maxRepetition });
      return type;
    }
    const { items, map } = annotatedItems(node) ?? {};
    if (!items) {
      const inner: Container[] = [...containers, { kind: "struct", present: level }];
      return { kind: "struct", fields: children.map((child) => fieldOf(child, inner, level)) };
    }
    const [only] = items.children.length === 1 ? items.children : [];
    const wraps =
      only &&
      repetitionOf(only) !== REPETITION.repeated &&
      items.name !== "array" &&
      items.name !== `${node.name}_tuple`;
    const list = listOf(containers, level, (inner) =>
      wraps ? fieldType(only, inner, level + 1) : contentType(items, inner, level + 1),
    );
    return map && items.children.length === 2 ? { ...list, map } : list;
  }

  return readTree(elements).children.map((node) => {
    const first = leaves.length;
    ids = [];
    const field = { ...fieldOf(node, [], 0), leaves: leaves.slice(first) };
    return ids.some((id) => id !== undefined) ? { ...field, ids } : field;
  });
}

/** A leaf as it is written: everything optional, and lists in the standard three levels. */
export interface WrittenLeaf {
  readonly path: readonly string[];
  readonly type: DataType;
  readonly maxDefinition: number;
  readonly maxRepetition: number;
  readonly isDistinct?: boolean;
}

export interface FieldToWrite extends Field {
  /** Set if no value repeats, so that no dictionary is tried. */
  readonly isDistinct?: boolean;
}

export interface WrittenField {
  readonly elements: readonly ThriftFields[];
  readonly leaves: readonly WrittenLeaf[];
}

/** Levels are written from bytes. */
const MOST_WRITTEN_LEVEL = 255;

export function layOutField(field: FieldToWrite): WrittenField {
  const elements: ThriftFields[] = [];
  const leaves: WrittenLeaf[] = [];
  function add(
    { name, type }: Field,
    above: readonly string[],
    definition: number,
    repetition: number,
    required = false,
  ): void {
    const path = [...above, name];
    const level = required ? definition : definition + 1;
    if (level > MOST_WRITTEN_LEVEL)
      throw dataError(`${quote(field.name)} is nested too deeply to write: the limit is 127 lists or 254 structs.`);
    const declared = { 3: required ? REPETITION.required : REPETITION.optional, 4: name };
    if (type.kind === "struct") {
      elements.push({ ...declared, 5: type.fields.length });
      for (const child of type.fields) add(child, path, level, repetition);
    } else if (type.kind === "list") {
      const entry = type.map && type.element.kind === "struct" ? type.element.fields : undefined;
      const [annotation, items] = entry ? (["map", "key_value"] as const) : (["list", "list"] as const);
      const children = entry ?? [{ name: "element", type: type.element }];
      elements.push({ ...declared, 5: 1, 6: CONVERTED[annotation], 10: { [LOGICAL[annotation]]: {} } });
      elements.push({ 3: REPETITION.repeated, 4: items, 5: children.length });
      for (const child of children) add(child, [...path, items], level + 1, repetition + 1, child === entry?.[0]);
    } else {
      elements.push({ ...leafTypeFields(type), ...declared });
      leaves.push({ path, type, maxDefinition: level, maxRepetition: repetition, isDistinct: field.isDistinct });
    }
  }
  add(field, [], 0, 0);
  return { elements, leaves };
}
