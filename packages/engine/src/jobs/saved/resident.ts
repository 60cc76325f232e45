import { formatSize, MiB, MillraceError } from "@millrace/core";
import { createArena, MAX_ARENA_BYTES } from "@millrace/kernels";
import { RowTransformer, servingBytes } from "@millrace/ops";
import { HeapKeeper } from "../../runtime/heap.ts";
import type { Runtime } from "../../runtime/job.ts";
import type { LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import { MemoryBudget } from "../../runtime/memory-budget.ts";
import { readTable } from "../../table/saved-table.ts";
import { Scanner } from "../../table/scanner.ts";

/** For reading the tables, and afterwards for rows. */
const WORKING_BYTES = 32 * MiB;

/** The memory that a prepared workflow keeps. */
export const preparedBytes = ({ program }: LoadedWorkflow): number => servingBytes(program) + WORKING_BYTES;

/** Reads every table into memory, once. `heldBytes` of the limit are already taken. */
export async function prepareWorkflow(
  { store, settings }: Runtime,
  workflow: LoadedWorkflow,
  heldBytes = 0,
): Promise<RowTransformer> {
  const needed = preparedBytes(workflow);
  const budget = new MemoryBudget(settings.memoryBytes, [
    { owner: "what it already serves", processBytes: heldBytes, threadBytes: 0 },
  ]);
  const room = budget.arenaBytes(1);
  if (needed > room) {
    const remedy =
      needed > MAX_ARENA_BYTES
        ? `One process can hold ${formatSize(MAX_ARENA_BYTES)} of them: set maxSize or freqThreshold, or split the workflow.`
        : `The smallest limit that would do is ${budget.flagFor(needed)}.`;
    throw new MillraceError(
      "memory",
      `Serving keeps the workflow's tables in memory, and they take ${formatSize(servingBytes(workflow.program))}. ${remedy}`,
    );
  }
  const arena = createArena(room);
  await using scanner = new Scanner(store, arena);
  const heap = HeapKeeper.forMainThread(settings.memoryBytes);
  return await RowTransformer.load(arena, workflow, async function* (use) {
    for await (const batch of readTable(scanner, use, workflow.tables)) {
      heap.check();
      yield batch;
    }
  });
}
