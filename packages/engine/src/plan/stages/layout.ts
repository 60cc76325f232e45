import { clamp, isNested, KiB, MiB, quote, type Schema, suggest, typeName, usageError } from "@millrace/core";
import type { Arrangement, SplitRule } from "../../exec/output/arrangement.ts";
import { canNameFolder } from "../../table/hive.ts";

/** A row goes to the first part whose condition is true. */
export interface SplitConditions {
  readonly conditions: readonly (readonly [name: string, condition: string])[];
}

/** Divides the rows of an input, before any workflow sees them. */
export type InputSplit = SplitRule | SplitConditions;

/** How the rows are ordered and divided among files. */
export interface Layout {
  /** The seed of a shuffle of all the rows. */
  readonly shuffle?: number;
  readonly files?: number;
  readonly partitionBy?: readonly string[];
  /** Divides the output's rows. */
  readonly split?: SplitRule;
  readonly inputSplit?: InputSplit;
}

/** The folder of each part of the split, if there is one. */
export function splitNames({ split, inputSplit }: Layout): string[] {
  const rule = inputSplit ?? split;
  return rule ? ("conditions" in rule ? rule.conditions : rule.parts).map(([name]) => name) : [];
}

export const isArranged = ({ inputSplit: _, ...layout }: Layout): boolean =>
  Object.values(layout).some((option) => option !== undefined);

const MOST_FILE_ROWS = 16 * MiB;

function positionsIn(schema: Schema, names: readonly string[], use: "partition" | "split"): number[] {
  const known = schema.map(({ name }) => name);
  return [...new Set(names)].map((name) => {
    const at = known.indexOf(name);
    if (at < 0) throw usageError(`The output has no column ${quote(name)} to ${use} by. ${suggest(name, known)}`);
    const { type } = schema[at];
    if (use === "split" ? isNested(type) : !canNameFolder(type))
      throw usageError(`Cannot ${use} by ${quote(name)}, which is ${typeName(type)}. Choose numbers, text or dates.`);
    return at;
  });
}

/** Refuses, from the schema alone, a layout that cannot be written. */
export function checkLayout(schema: Schema, { partitionBy = [], split }: Layout) {
  const partitions = positionsIn(schema, partitionBy, "partition");
  if (partitions.length === schema.length)
    throw usageError("Partitioning by every column would leave none for the files. Partition by fewer.");
  return { partitionBy: partitions, split: split && { ...split, columns: positionsIn(schema, split.by, "split") } };
}

export function planArrangement(schema: Schema, layout: Layout, totalRows: number): Arrangement {
  const { partitionBy, split } = checkLayout(schema, layout);
  const fileRows = partitionBy.length > 0 ? MOST_FILE_ROWS : clamp(totalRows / 64, 128 * KiB, MOST_FILE_ROWS);
  const files = layout.files ?? Math.max(1, Math.ceil(totalRows / fileRows));
  return { totalRows, shuffle: layout.shuffle, split, partitionBy, files };
}
