import { sumOf } from "@millrace/core";
import { allNodesBehind, type TableUse, useKey } from "./graph/nodes.ts";
import { ResidentTable } from "./graph/resident-table.ts";
import type { Program } from "./program.ts";

/** The tables that the outputs look keys up in, each once. */
export function tableUses({ outputs }: Program): TableUse[] {
  const nodes = allNodesBehind(outputs.map(({ slot }) => slot));
  const uses = nodes.flatMap((node) => (node.kind === "step" && node.lookup) || []);
  return [...new Map(uses.map((use) => [useKey(use), use])).values()];
}

/** The memory that a program's tables take when they are all resident. */
export const servingBytes = (program: Program): number =>
  sumOf(tableUses(program), (use) => ResidentTable.bytesFor(use));
