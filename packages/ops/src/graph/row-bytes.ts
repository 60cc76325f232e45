// How large rows are. Batches and tasks are sized from this. Where it depends on the data it is a guess, and a batch
// that proves too large is computed again with fewer rows.

import { arrayTypeOf, type DataType, sumOf } from "@millrace/core";
import type { Slot, StepNode } from "./nodes.ts";
import { valueBytes } from "./table-values.ts";

const USUAL_TEXT_BYTES = 24;
const USUAL_LIST_LENGTH = 8;

/** The bytes of one value, with its validity or offset. `length` is that of a list, if its type does not fix it. */
export function typeBytes(type: DataType, length = USUAL_LIST_LENGTH): number {
  if (type.kind === "struct") return sumOf(type.fields, (field) => typeBytes(field.type));
  if (type.kind === "list") return 4 + (type.size ?? length) * typeBytes(type.element);
  return (arrayTypeOf(type)?.BYTES_PER_ELEMENT ?? USUAL_TEXT_BYTES) + 1;
}

/** The bytes that a step's outputs take for one row. A narrow key may fetch a wide row. */
export function stepRowBytes({ rowBytes, lookup, outputs }: StepNode): number {
  const fetchedBytes = lookup?.table.rows ? valueBytes(lookup) / lookup.table.rows : 0;
  return (
    rowBytes ??
    Math.max(
      fetchedBytes,
      sumOf(outputs, ({ type }) => typeBytes(type)),
    )
  );
}

export const slotRowBytes = ({ node, type }: Slot): number =>
  node.kind === "step" && node.outputs.length === 1 ? stepRowBytes(node) : typeBytes(type);
