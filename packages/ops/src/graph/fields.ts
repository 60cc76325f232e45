import { type DataType, elementType, type Scope, type Vector, withElementType } from "@millrace/core";
import { bothValid, flatten } from "@millrace/kernels";
import { fittedTypeOf, withFittedType } from "./fitted-type.ts";
import type { Graph } from "./graph.ts";
import { allNodesBehind, type Column, type Node, type Slot } from "./nodes.ts";

export function fieldIn(scope: Scope, vector: Vector, at: number, type: DataType): Vector {
  if (vector.layout === "list" && type.kind === "list")
    return { ...vector, type, elements: fieldIn(scope, vector.elements, at, type.element) };
  if (vector.layout !== "struct") throw new Error("Only a struct has fields.");
  if (!vector.valid) return vector.fields[at];
  const field = flatten(scope, vector.fields[at]);
  return { ...field, valid: bothValid(scope, field.valid, vector.valid) };
}

const fieldsOf = (type: DataType) => (type.kind === "struct" ? type.fields : []);

/** The name of the field that each of these steps takes from a struct. */
const taken = new WeakMap<Node, string>();

/** The field that a path such as `address.city` leads to. Of a list of structs, it is the list of that field. */
export function fieldAt(graph: Graph, parent: Column, path: string): Column | undefined {
  const fields = fieldsOf(elementType(parent.type));
  const exact = fields.findIndex(({ name }) => name === path);
  const at = exact >= 0 ? exact : fields.findIndex(({ name }) => path.startsWith(`${name}.`));
  if (at < 0) return undefined;
  const { name } = fields[at];
  const type = withElementType(parent.type, fields[at].type);
  const schema = { name: `${parent.name}.${name}`, type, tags: [], properties: {} };
  const [made] = graph.mapRows([parent], [schema], (scope, [vector]) => [fieldIn(scope, vector, at, type)]);
  taken.set(made.slot.node, name);
  const fitted = fieldsOf(fittedTypeOf(parent))[at]?.type;
  const field = withFittedType(made, fitted && withElementType(parent.type, fitted));
  return exact >= 0 ? field : fieldAt(graph, field, path.slice(name.length + 1));
}

/** The paths of a column's fields, for suggesting one. */
export const fieldPaths = (name: string, type: DataType): string[] =>
  fieldsOf(elementType(type)).flatMap((field) => {
    const path = `${name}.${field.name}`;
    return [path, ...fieldPaths(path, field.type)];
  });

/** Names that lead from a column to one of its fields. With none, it is the whole column. */
export type FieldPath = readonly string[];

/** Whether a step only carries its first input over to other rows. */
const carries = ({ kind, inputs: [input], outputs: [output] }: Node): boolean =>
  kind === "step" && input?.type === output.type && input.rows !== output.rows;

/** For each source behind the slots, the parts of it that they need. */
export function pathsRead(slots: readonly Slot[]): Map<Node, FieldPath[]> {
  const paths = new Map<Node, FieldPath[]>();
  function read({ node }: Slot, path: FieldPath): void {
    if (taken.has(node)) read(node.inputs[0], [taken.get(node)!, ...path]);
    else if (carries(node)) read(node.inputs[0], path);
    else if (node.kind === "source") (paths.get(node) ?? paths.set(node, []).get(node)!).push(path);
  }
  const used = allNodesBehind(slots).flatMap((node) =>
    node.kind === "source" ? (node.made?.needs ?? []) : node.inputs.slice(taken.has(node) || carries(node) ? 1 : 0),
  );
  for (const slot of [...slots, ...used]) read(slot, []);
  return paths;
}

/** The type with `other` in place of each field that no path leads to. */
export function onlyFields(type: DataType, paths: readonly FieldPath[], other: DataType): DataType {
  const struct = elementType(type);
  if (struct.kind !== "struct" || paths.some((path) => path.length === 0)) return type;
  const fields = struct.fields.map(({ name, type }) => {
    const within = paths.filter(([first]) => first === name).map((path) => path.slice(1));
    return { name, type: within.length > 0 ? onlyFields(type, within, other) : other };
  });
  return withElementType(type, { kind: "struct", fields });
}
