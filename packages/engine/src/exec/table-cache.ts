import { type Arena, dataError, MiB, sumOf } from "@millrace/core";
import { ResidentTable, type TableUse, tableName, useKey } from "@millrace/ops";
import type { TableLocations } from "../runtime/loaded-workflow.ts";
import type { Tuning } from "../runtime/settings.ts";
import type { ScannedBatch, Scanner } from "../table/scanner.ts";
import { type StoredFile, slicesOf } from "../table/stored-table.ts";

const distinct = (uses: readonly TableUse[]) => [...new Map(uses.map((use) => [useKey(use), use])).values()];

export const residentBytes = (uses: readonly TableUse[]): number =>
  sumOf(distinct(uses), (use) => ResidentTable.bytesFor(use));

/** The memory for tables in a task that otherwise only reads and writes. */
export const lookupBudget = (arenaBytes: number, tuning: Tuning): number =>
  tuning.tableBytes ?? Math.max(arenaBytes / 2, arenaBytes * 0.85 - 24 * MiB);

/** All the tables if they fit. Otherwise the smallest, leaving room to go through the others in parts. */
export function chooseResident(uses: readonly TableUse[], budget: number) {
  if (residentBytes(uses) <= budget) return { resident: distinct(uses), spareBytes: 0 };
  let spareBytes = budget;
  const resident: TableUse[] = [];
  for (const use of distinct(uses).sort((a, b) => ResidentTable.bytesFor(a) - ResidentTable.bytesFor(b))) {
    if (spareBytes - ResidentTable.bytesFor(use) < budget / 2) break;
    spareBytes -= ResidentTable.bytesFor(use);
    resident.push(use);
  }
  return { resident, spareBytes };
}

/** A saved table's key column, followed by the value columns of the use. */
export async function* readTable(
  scanner: Scanner,
  { table, values }: TableUse,
  locations: TableLocations,
): AsyncGenerator<ScannedBatch> {
  const files: StoredFile[] = [];
  for (const ref of table.parts.map(({ file }) => locations[file]))
    files.push({ ref, groupRows: (await scanner.open(ref)).footer.groupRows });
  const fields = [table.fields[0], ...values.map((name) => table.fields.find((field) => field.name === name)!)];
  yield* scanner.scan(fields, slicesOf({ files }));
}

/** The tables in a thread's memory. They stay from one task to the next that wants them. */
export class TableCache {
  readonly #arena: Arena;
  readonly #tables = new Map<string, ResidentTable>();

  constructor(arena: Arena) {
    this.#arena = arena;
  }

  get(use: TableUse): ResidentTable | undefined {
    return this.#tables.get(useKey(use));
  }

  /** Holds exactly these tables. */
  async hold(scanner: Scanner, locations: TableLocations, uses: readonly TableUse[]): Promise<void> {
    const wanted = new Set(uses.map(useKey));
    // Keeping only some would leave holes in the arena that a large table could not use.
    if ([...this.#tables.keys()].some((key) => !wanted.has(key))) this.clear();
    for (const use of uses) {
      if (!this.get(use)) this.#tables.set(useKey(use), await this.#load(scanner, use, locations));
    }
  }

  clear(): void {
    for (const table of this.#tables.values()) table[Symbol.dispose]();
    this.#tables.clear();
  }

  async #load(scanner: Scanner, use: TableUse, locations: TableLocations): Promise<ResidentTable> {
    const table = new ResidentTable(this.#arena, use);
    using scope = this.#arena.open("loading a table");
    for await (const { columns } of readTable(scanner, use, locations)) {
      table.append(scope, columns);
      scope.reset();
    }
    if (table.rows !== use.table.rows)
      throw dataError(`${tableName(use.table)} does not hold the keys that the workflow lists. Fit it again.`);
    return table;
  }
}
