// Choosing rows writes a bit for each, and no copy of them. The scanner then passes over the others.
import { KiB, type Scope, type Vector } from "@millrace/core";
import { address, kernelsOf } from "@millrace/kernels";
import { truthOf } from "@millrace/ops";
import { bitmapBytes, SelectionReader } from "../../table/selection-reader.ts";
import { SelectionWriter } from "../../table/selection-writer.ts";
import type { RowSpan, Slice } from "../../table/stored-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { type Arrangement, splitsOf } from "./arrangement.ts";
import { readOutputs } from "./output-rows.ts";

export interface SelectInput {
  /** Gives the condition as its one output or, for a draw, the keys. A draw by rows needs none. */
  readonly workflow?: string;
  /** Set to keep one part of a random split. */
  readonly draw?: Pick<Arrangement, "split" | "totalRows"> & { readonly part: number };
  /** Each span, with the slice of the rows that it keeps so far. */
  readonly spans: readonly { readonly span: RowSpan; readonly slice: Slice }[];
}

const DRAWN_ROWS = 32 * KiB;

/** Flags for the slice's rows, in order. Those of the rows to keep are not zero. */
async function* readFlags(context: TaskContext, { workflow, draw }: SelectInput, slice: Slice) {
  const drawn = (scope: Scope, ordinal: number, keys: readonly Vector[], rows?: number) => {
    const parts = splitsOf(scope, draw!, ordinal, keys, rows);
    for (let row = 0; row < parts.length; row++) parts[row] = +(parts[row] === draw!.part);
    return parts;
  };
  if (workflow === undefined) {
    for (let done = 0; done < slice.rows; done += DRAWN_ROWS) {
      using scope = context.arena.open("the split");
      const rows = Math.min(DRAWN_ROWS, slice.rows - done);
      yield drawn(scope, slice.ordinal + done, [], rows);
      context.advance(rows);
    }
    return;
  }
  for await (const { ordinal, columns, scope } of readOutputs(context, { workflow, slices: [slice] })) {
    yield draw ? drawn(scope, ordinal, columns) : truthOf(scope, columns[0]);
  }
}

async function bitmapOf(context: TaskContext, scope: Scope, input: SelectInput, at: number) {
  const { span, slice } = input.spans[at];
  using earlier = new SelectionReader(context.store, scope, [span]);
  const rows = await earlier.keptRows(scope, span.start, span.rows);
  const bits = scope.zeros(Uint8Array, bitmapBytes(span));
  let [done, kept] = [0, 0];
  for await (const flags of readFlags(context, input, slice)) {
    kept += kernelsOf(scope).setBits(rows.byteOffset + 4 * done, address(scope, flags), flags.length, bits.byteOffset);
    done += flags.length;
  }
  return { bits, kept };
}

/** Gives the same spans, with the rows that are still kept. */
async function selectRows(input: SelectInput, context: TaskContext): Promise<RowSpan[]> {
  await using writer = await SelectionWriter.open(context);
  for (const [at, { span }] of input.spans.entries()) {
    using scope = context.arena.open("the rows being chosen");
    await writer.add(scope, span, await bitmapOf(context, scope, input, at));
  }
  return await writer.finish();
}

export const selectTask: TaskType<SelectInput, RowSpan[]> = { kind: "select", holders: ["tables"], run: selectRows };
