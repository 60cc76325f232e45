import { type Arena, dataError, MiB, sumOf } from "@millrace/core";
import { ResidentTable, type TableUse } from "@millrace/ops";
import type { ObjectInfo } from "@millrace/storage";
import type { ScannedBatch, Scanner } from "../input/scanner.ts";
import { slicesOf } from "../input/table.ts";
import type { Tuning } from "../settings.ts";

const keyOf = ({ table, values }: TableUse): string => JSON.stringify([table.file, ...values]);
const distinct = (uses: readonly TableUse[]) => [...new Map(uses.map((use) => [keyOf(use), use])).values()];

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
  ref: ObjectInfo,
): AsyncGenerator<ScannedBatch> {
  const { groupRows } = (await scanner.open(ref)).footer;
  const fields = [table.fields[0], ...values.map((name) => table.fields.find((field) => field.name === name)!)];
  yield* scanner.scan(fields, slicesOf({ files: [{ ref, groupRows }] }));
}

/** The tables in a thread's memory. They stay from one task to the next that wants them. */
export class TableCache {
  readonly #arena: Arena;
  readonly #tables = new Map<string, ResidentTable>();

  constructor(arena: Arena) {
    this.#arena = arena;
  }

  get(use: TableUse): ResidentTable | undefined {
    return this.#tables.get(keyOf(use));
  }

  /** Holds exactly these tables. */
  async hold(
    scanner: Scanner,
    locations: Readonly<Record<string, ObjectInfo>>,
    uses: readonly TableUse[],
  ): Promise<void> {
    const wanted = new Set(uses.map(keyOf));
    // Keeping only some would leave holes in the arena that a large table could not use.
    if ([...this.#tables.keys()].some((key) => !wanted.has(key))) this.clear();
    for (const use of uses) {
      if (!this.get(use)) this.#tables.set(keyOf(use), await this.#load(scanner, use, locations[use.table.file]));
    }
  }

  clear(): void {
    for (const table of this.#tables.values()) table[Symbol.dispose]();
    this.#tables.clear();
  }

  async #load(scanner: Scanner, use: TableUse, ref: ObjectInfo): Promise<ResidentTable> {
    const table = new ResidentTable(this.#arena, use);
    using scope = this.#arena.open("loading a table");
    for await (const { columns } of readTable(scanner, use, ref)) {
      table.append(scope, columns);
      scope.reset();
    }
    if (table.rows !== use.table.rows)
      throw dataError(`${ref.uri} does not hold the keys that the workflow lists. Fit it again.`);
    return table;
  }
}
