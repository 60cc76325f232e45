import { type Arena, groupBy, sumOf } from "@millrace/core";
import { type Device, isFilled, SharedTablesView } from "@millrace/kernels";
import { ResidentTable, type TableUse, tableName, useKey, valuesByWidth, wrongKeys } from "@millrace/ops";
import type { TableLocations } from "../runtime/loaded-workflow.ts";
import type { Capacity, Task } from "../runtime/task.ts";
import { readTable } from "../table/saved-table.ts";
import type { Scanner } from "../table/scanner.ts";

const distinct = (uses: readonly TableUse[]) => [...new Map(uses.map((use) => [useKey(use), use])).values()];

export const residentBytes = (uses: readonly TableUse[]): number =>
  sumOf(distinct(uses), (use) => ResidentTable.bytesFor(use));

/** All the tables if they fit. Otherwise those that must be whole and the smallest, leaving room to go through the others in parts. */
export function chooseResident(uses: readonly TableUse[], budget: number) {
  if (residentBytes(uses) <= budget) return { resident: distinct(uses), spareBytes: 0 };
  const resident = distinct(uses).filter(({ isWhole }) => isWhole);
  let spareBytes = Math.max(budget - residentBytes(resident), budget / 8);
  const divisible = distinct(uses).filter(({ isWhole }) => !isWhole);
  for (const use of divisible.sort((a, b) => ResidentTable.bytesFor(a) - ResidentTable.bytesFor(b))) {
    if (spareBytes - ResidentTable.bytesFor(use) < budget / 2) break;
    spareBytes -= ResidentTable.bytesFor(use);
    resident.push(use);
  }
  return { resident, spareBytes };
}

/** A smaller table is built in less time than it takes to read a task's keys twice. */
const LEAST_SEMI_JOINED_ROWS = 2 ** 17;
/** Relative to building one row of a table: scanning that row, and collecting one of the task's keys. */
const SEMI_JOIN_COSTS = { tableRow: 0.3, key: 2 };

export const findsByHash = ({ isWhole, hasVersions }: TableUse): boolean => !isWhole && !hasVersions;

/** Equal for uses that one shared table can serve. */
export const sharedName = (use: TableUse): string =>
  JSON.stringify([tableName(use.table), ...valuesByWidth(use).fixed]);

/** The use as it is where the tables that pass the test are shared. */
const sharingWhere = (use: TableUse, isShared: (name: string) => boolean): TableUse =>
  findsByHash(use) && isShared(sharedName(use)) ? { ...use, isShared: true } : use;

/** The use as tasks will have it, with the tables that a job has shared so far. */
export const plannedUse = (use: TableUse, { sharedTables }: Capacity): TableUse =>
  sharedTables ? sharingWhere(use, (name) => sharedTables.has(name)) : use;

/** Relative to building the table. */
const semiJoinCost = ({ table }: TableUse, taskRows: number): number =>
  SEMI_JOIN_COSTS.tableRow + (SEMI_JOIN_COSTS.key * taskRows) / table.rows;

/** Whether a thread does better to scan a table in each of its tasks than to build it once for them all. */
export function semiJoinPays(use: TableUse, taskRows: number, threadRows: number): boolean {
  const tasks = Math.max(1, Math.round(threadRows / Math.max(1, taskRows)));
  const isLarge = !use.isShared && use.table.rows >= LEAST_SEMI_JOINED_ROWS;
  return findsByHash(use) && isLarge && tasks * semiJoinCost(use, taskRows) < 1;
}

/** The tables in a thread's memory. They stay from one task to the next that wants them, as do a device's copies. */
export class TableCache {
  readonly #arena: Arena;
  readonly #device: Device;
  readonly #tables = new Map<string, ResidentTable>();
  /** For the latest task's tables: what this thread has spent on semi-joins with each, in a row. */
  #spent = new Map<string, number>();
  #shared: SharedTablesView | undefined;
  #generation = 0;

  constructor(arena: Arena, device: Device) {
    this.#arena = arena;
    this.#device = device;
  }

  /** The tables that this thread shares with the others of its pool, if there are any. */
  get shared(): SharedTablesView | undefined {
    return this.#shared;
  }

  /** Takes the shared tables that came with a task. */
  join(sharing: Task["sharing"]): void {
    if (!sharing || sharing.generation === this.#generation) return;
    this.clear();
    this.#generation = sharing.generation;
    this.#shared = new SharedTablesView(sharing.tables, sharing.thread);
  }

  /** The use as this thread can serve it. */
  withSharing(use: TableUse): TableUse {
    const shared = this.#shared;
    return shared ? sharingWhere(use, (name) => isFilled(shared.tables, name)) : use;
  }

  get(use: TableUse): ResidentTable | undefined {
    return this.#tables.get(useKey(use));
  }

  /**
   * The tables that a task should not build. Once a run of small jobs has spent as much on semi-joins as building takes,
   * the table is built after all. So is one that several steps share.
   */
  chooseSemiJoins(uses: readonly TableUse[], taskRows: number, threadRows: number): TableUse[] {
    const earlier = this.#spent;
    this.#spent = new Map();
    return [...groupBy(uses, useKey)].flatMap(([key, [use, other]]) => {
      if (other || this.#tables.has(key) || !semiJoinPays(use, taskRows, threadRows)) return [];
      this.#spent.set(key, (earlier.get(key) ?? 0) + semiJoinCost(use, taskRows));
      return this.#spent.get(key)! < 1 ? use : [];
    });
  }

  /** Holds exactly these tables. */
  async hold(scanner: Scanner, locations: TableLocations, uses: readonly TableUse[]): Promise<void> {
    const wanted = new Set(uses.map(useKey));
    // Keeping only some would leave holes in the arena that a large table could not use.
    if ([...this.#tables.keys()].some((key) => !wanted.has(key))) this.clear();
    for (const use of uses) await this.add(scanner, locations, use);
  }

  /** Holds this table as well. */
  async add(scanner: Scanner, locations: TableLocations, use: TableUse): Promise<void> {
    if (!this.get(use)) this.#tables.set(useKey(use), await this.#load(scanner, use, locations));
  }

  clear(): void {
    // It waits only for the device's earlier work, and later work waits for it.
    if (this.#tables.size > 0) void this.#device.dropTables?.();
    for (const table of this.#tables.values()) table[Symbol.dispose]();
    this.#tables.clear();
  }

  async #load(scanner: Scanner, use: TableUse, locations: TableLocations): Promise<ResidentTable> {
    const shared = use.isShared ? this.#shared!.table(sharedName(use)) : undefined;
    const table = new ResidentTable(this.#arena, use, 1, { isOnDevice: this.#device.runsSteps, shared });
    using scope = this.#arena.open("loading a table");
    for await (const { columns } of readTable(scanner, use, locations)) {
      table.append(scope, columns);
      scope.reset();
    }
    if (table.rows !== use.table.rows) throw wrongKeys(use);
    table.seal();
    return table;
  }
}
