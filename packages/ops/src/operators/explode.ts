import {
  dataError,
  FLOAT64,
  type ListVector,
  plainColumn,
  quote,
  type Scope,
  typeName,
  usageError,
  type Vector,
} from "@millrace/core";
import { groupNumbers, repeat } from "@millrace/kernels";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { NoOptions } from "../spec/options.ts";

/** For each element, the row that it is in. */
function rowsOfElements(scope: Scope, columns: readonly Column[], vectors: readonly Vector[]): Int32Array {
  const [{ offsets, length }, ...others] = vectors as readonly ListVector[];
  for (const [at, other] of others.entries()) {
    const end = other.offsets.findIndex((offset, row) => row <= length && offset !== offsets[row]);
    if (end < 0) continue;
    const [own, its] = [offsets, other.offsets].map((each) => each[end] - each[end - 1]);
    throw dataError(
      `A row has ${own} elements in ${quote(columns[0].name)} and ${its} in ${quote(columns[at + 1].name)}, but lists that are exploded together need equal lengths. Explode them one after another, or pad them with ListSlice.`,
    );
  }
  return groupNumbers(scope, offsets.subarray(0, length + 1));
}

function ofElements(column: Column): Column {
  const { value_count: _lengths, categories: _places, features: _names, ...properties } = column.properties;
  return { ...column, tags: column.tags.filter((tag) => tag !== "list" || column.type.kind === "list"), properties };
}

/** A row for each element of the selected lists, which must have equal lengths. Empty and missing lists give none. */
export const explode = defineOperator({
  name: "Explode",
  options: NoOptions,
  plan({ graph, columns }) {
    const scalar = columns.find(({ type }) => type.kind !== "list");
    if (scalar) {
      throw usageError(
        `${quote(scalar.name)} is ${typeName(scalar.type)}, but this needs lists. To keep other columns, put Explode in "before" or "after", with "columns".`,
      );
    }
    const multiply = graph.chooseRows(columns, (scope, vectors) => rowsOfElements(scope, columns, vectors));
    const [ones] = graph.mapRows(
      [columns[0]],
      [plainColumn({ name: "copies", type: FLOAT64 })],
      (scope, [{ length }]) => [repeat(scope, FLOAT64, 1, length)],
    );
    const once = multiply(ones);
    // Later steps need rows that have places of their own, which only a barrier gives. Repeating the lists in it would
    // copy each once for every element, so they are taken apart before it.
    const { carry } = graph.barrier("elements", { repeat: once });
    return {
      columns: columns.map((column) => carry(ofElements(graph.elementsOf(column, once)))),
      carry: (column) => carry(multiply(column)),
    };
  },
});
