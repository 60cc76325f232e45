import { arrayTypeOf, type DataType, KiB, MiB, sumOf } from "@millrace/core";
import { type Footer, readFooter } from "@millrace/formats";
import { KeyTable, sharedBytesFor } from "@millrace/kernels";
import { allNodesBehind, type KeyedRequest, type Program, sourcesBehind, tableUses } from "@millrace/ops";
import { type ObjectStore, withReader } from "@millrace/storage";
import { usedSlots } from "../exec/barriers/barrier-input.ts";
import { encodeTask } from "../exec/output/encode-task.ts";
import { bytesPerKey } from "../exec/statistics/key-counts.ts";
import { plannedUse, residentBytes } from "../exec/table-cache.ts";
import type { Capacity } from "../runtime/task.ts";
import { plannedMemory } from "../runtime/task-memory.ts";
import { type StoredTable, tableRows } from "../table/stored-table.ts";
import { inputBytes, type TableSource } from "../table/table-source.ts";
import type { PlannedStage } from "./describe-plan.ts";
import { splitEncoding } from "./stages/split-encoding.ts";

/** Writers give up on a dictionary at about a mebibyte, so one this large may not hold all the values. */
const FULL_DICTIONARY_BYTES = 768 * KiB;
/** Of Zipf-like keys, ten times the rows bring about eight times as many. */
const GROWTH_EXPONENT = 0.9;
const USUAL_STRING_BYTES = 12;
/** What a row's place takes in scratch. */
const PLACE_BYTES = 3;
/** What a thread holds besides its tables: pages, batches and the row group being written. */
const WORKING_BYTES = 16 * MiB;

interface KeyEstimate {
  readonly keys: number;
  readonly keyBytes: number;
  /** The memory to count them in, and the scratch space if that is not to be had. */
  readonly countBytes: number;
  readonly runBytes: number;
}

/** Guesses numbers of distinct keys from the dictionary sizes of one row group. It reads no rows. */
class KeyEstimator {
  readonly #table: StoredTable;
  readonly #footer: Footer | undefined;

  static async open(store: ObjectStore, table: StoredTable): Promise<KeyEstimator> {
    const sample = table.files.find(({ groupRows }) => groupRows.some((rows) => rows > 0));
    // Without a Parquet footer, every row is taken to have a key of its own.
    return new KeyEstimator(table, sample && (await withReader(store, sample.ref, readFooter).catch(() => undefined)));
  }

  private constructor(table: StoredTable, footer: Footer | undefined) {
    this.#table = table;
    this.#footer = footer;
  }

  estimate({ inputs, statistic }: KeyedRequest): KeyEstimate {
    const columns = sourcesBehind(statistic.measures.length > 0 ? inputs.slice(0, 1) : inputs).map(
      ({ name, outputs }) => this.#column(name, outputs[0].type),
    );
    const keys = Math.ceil(sumOf(columns, (column) => column.keys));
    const keyBytes = sumOf(columns, (column) => column.keys * column.width);
    const cellBytes = keys * bytesPerKey(statistic);
    return {
      keys,
      keyBytes,
      countBytes: KeyTable.bytesFor(statistic.keyType, keys, keyBytes) + cellBytes,
      runBytes: keyBytes + 4 * keys + cellBytes,
    };
  }

  #column(name: string, type: DataType): { keys: number; width: number } {
    const rows = tableRows(this.#table);
    const width =
      arrayTypeOf(type)?.BYTES_PER_ELEMENT ?? Math.max(USUAL_STRING_BYTES, this.#table.rowBytes.get(name) ?? 0);
    const leaf = this.#footer?.field(name)?.leaves[0];
    if (!this.#footer || !leaf) return { keys: rows, width };
    const groupRows = this.#footer.groupRows.reduce((a, b) => Math.max(a, b));
    const { dictionarySize, valueCount } = this.#footer.chunk(this.#footer.groupRows.indexOf(groupRows), leaf.index);
    const seen = dictionarySize > 0 && dictionarySize < FULL_DICTIONARY_BYTES ? dictionarySize / width : valueCount;
    // A dictionary that is small beside its rows has nearly all the values already.
    return { keys: seen * (seen < valueCount / 20 ? 1.5 : (rows / groupRows) ** GROWTH_EXPONENT), width };
  }
}

interface Needs {
  readonly threadBytes: number;
  /** For the tables that the threads share. */
  readonly sharedBytes: number;
  readonly scratchBytes: number;
}

function tableBytes(request: KeyedRequest, { keys, keyBytes }: KeyEstimate): number {
  const { result, keyType } = request.statistic;
  const kept = result.kind === "fold" ? 0 : Math.min(keys, result.kind === "ranked" ? result.limit : keys);
  return KeyTable.lookupBytesFor(keyType, kept, (keyBytes * kept) / Math.max(1, keys));
}

/** Windows exchange only the columns that they read, with each row's place. */
function windowBytes(program: Program, table: StoredTable): number {
  const read = allNodesBehind(usedSlots(program)).flatMap((node) =>
    node.kind === "step" && node.window ? node.inputs : [],
  );
  return tableRows(table) * (PLACE_BYTES + sumOf(sourcesBehind(read), ({ name }) => table.rowBytes.get(name) ?? 0));
}

/** Estimates, from metadata, what a thread will hold and what will go to scratch. */
export async function estimateNeeds(
  store: ObjectStore,
  program: Program,
  source: TableSource,
  stages: readonly PlannedStage[],
  capacity: Capacity,
): Promise<Needs> {
  const [{ table }, bytes] = [source, inputBytes(source)];
  if (!table) return { threadBytes: WORKING_BYTES + 2 * bytes, sharedBytes: 0, scratchBytes: 2 * bytes };
  const estimator = await KeyEstimator.open(store, table);
  const pending = [...program.requests.values()].filter(
    (request): request is KeyedRequest => request.kind === "keyed" && request.pass > 0,
  );
  const estimates = pending.map((request) => estimator.estimate(request));
  const { sharedTables } = capacity;
  const uses = tableUses(program).map((use) => plannedUse(use, capacity));
  const lookupBytes =
    residentBytes(uses) + sumOf(pending.entries(), ([at, request]) => tableBytes(request, estimates[at]));
  const countBytes = estimates.reduce((most, estimate) => Math.max(most, estimate.countBytes), 0);
  const spillsAbove = plannedMemory(capacity, ["counts"]).offer("counts");
  // Counts that spill are written once to be merged, and once more to be ranked.
  const runBytes = sumOf(
    estimates,
    (estimate) => (estimate.countBytes > spillsAbove ? 2.5 * estimate.runBytes : 0) + estimate.keyBytes,
  );
  // A sort fills its buffers, and writes its rows twice: as runs, and merged.
  const sorts = stages.filter(({ kind }) => kind === "sort" || kind === "repeat").length;
  const buckets = stages.filter(({ kind }) => kind === "partition").length;
  const windowStages = stages.filter(({ kind }) => kind.startsWith("window")).length;
  const joinsColumns =
    lookupBytes > plannedMemory(capacity, encodeTask.holders).offer("tables") ||
    splitEncoding(program, table, capacity).pieceTasks.length > 0;
  return {
    threadBytes:
      Math.min(WORKING_BYTES, MiB + 4 * bytes) +
      Math.max(2.5 * countBytes, lookupBytes, sorts + buckets + windowStages > 0 ? 4 * bytes : 0),
    sharedBytes: sharedTables ? sharedBytesFor(sharedTables.values(), capacity.parallelism) : 0,
    scratchBytes:
      runBytes +
      (4 * sorts + 3 * buckets + Number(joinsColumns)) * bytes +
      3 * windowStages * windowBytes(program, table),
  };
}
