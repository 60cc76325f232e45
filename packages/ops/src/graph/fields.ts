import { type DataType, elementType, type Scope, type Vector, withElementType } from "@millrace/core";
import { bothValid, flatten } from "@millrace/kernels";
import { fittedTypeOf, withFittedType } from "./fitted-type.ts";
import type { Graph } from "./graph.ts";
import type { Column } from "./nodes.ts";

export function fieldIn(scope: Scope, vector: Vector, at: number, type: DataType): Vector {
  if (vector.layout === "list" && type.kind === "list")
    return { ...vector, type, elements: fieldIn(scope, vector.elements, at, type.element) };
  if (vector.layout !== "struct") throw new Error("Only a struct has fields.");
  if (!vector.valid) return vector.fields[at];
  const field = flatten(scope, vector.fields[at]);
  return { ...field, valid: bothValid(scope, field.valid, vector.valid) };
}

const fieldsOf = (type: DataType) => (type.kind === "struct" ? type.fields : []);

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
