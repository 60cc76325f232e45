// What `_SUCCESS` records of where a folder's rows came from, so that a later job can add to them.
import * as z from "zod";
import type { Layout } from "../../plan/stages/layout.ts";

const HeldInput = z.lazy(() =>
  z.object({
    uri: z.string(),
    size: z.number(),
    version: z.string(),
    chosen: z.string().optional(),
    tableId: z.string().optional(),
  }),
);
/** An input file, or a version of a table. `chosen` identifies the conditions or split, if only some of its rows were taken. */
export type HeldInput = z.output<typeof HeldInput>;

export const Contents = z.lazy(() =>
  z.object({
    inputs: z.array(HeldInput),
    /** The parts of the layout that decide a row's folder. */
    layout: z.object({ partitionBy: z.array(z.string()), split: z.json() }),
  }),
);
export type Contents = z.output<typeof Contents>;

export function foldersOf({ partitionBy = [], split, inputSplit }: Layout): Contents["layout"] {
  const rule = inputSplit ? { input: inputSplit } : split && { output: split };
  return { partitionBy: [...new Set(partitionBy)], split: JSON.parse(JSON.stringify(rule ?? null)) };
}

/** The earlier inputs, but for those that the later ones replace, and then the later. */
export function joinInputs(earlier: readonly HeldInput[], later: readonly HeldInput[]): HeldInput[] {
  // Rows that were given in memory have no name but their version.
  const keyOf = ({ uri, version, chosen, tableId }: HeldInput) => JSON.stringify([tableId ?? (uri || version), chosen]);
  const latest = new Map(later.map((input) => [keyOf(input), input]));
  return [...earlier.filter((input) => !latest.has(keyOf(input))), ...latest.values()];
}
