// What a refused job would need. The allocation that was refused says little, since a later page or value may be far
// larger, so this looks through the input for the largest.

import { arrayTypeOf, type DataType, elementType, isNested, KiB, MiB, sumOf } from "@millrace/core";
import {
  type Largest,
  LEVEL_BYTES,
  nothingLarge,
  ORDINARY_BYTES,
  readFooter,
  type SurveyedChunk,
  surveyChunk,
} from "@millrace/formats";
import { createArena } from "@millrace/kernels";
import { allNodesBehind, type Program, type Slot, sourcesBehind, splitIntoLanes } from "@millrace/ops";
import { type ObjectStore, withReader } from "@millrace/storage";
import { arenaBytesFor } from "../runtime/task-memory.ts";
import { fieldOf } from "./open-files.ts";
import type { FileRef, StoredTable } from "./stored-table.ts";

/**
 * How a command's output leaves. Files in row order are written a few columns at a time, and the other ways take
 * whole rows. A profile has none.
 */
export type OutputWay = "columns" | "arranged" | "stream" | "shuffled stream" | "none";

export const isStreamed = (way: OutputWay): boolean => way === "stream" || way === "shuffled stream";

/** Address space, of which only a codec's window and a page's levels are touched. */
const SURVEY_ARENA_BYTES = 512 * MiB;
/** These keep a refusal prompt on any input. The largest chunks go first. */
const ALLOWANCE = { pages: 10_000, decodedBytes: 2048 * MiB };
const MOST_CHUNKS = 2000;

/**
 * How many times over a task holds a row's long value, besides its page. These are measured. `step` is for each step
 * that makes another value of that size.
 */
const COPIES = { step: 1, lookup: 2.5, key: 5.5, barrier: 5 };
/**
 * Arranged rows are gathered before they are encoded. A stream's go to scratch from where they lie, and its reader makes
 * the copies, outside the arena.
 */
const OUTPUT_COPIES: Record<OutputWay, number> = {
  columns: 3.5,
  arranged: 5,
  stream: 0,
  "shuffled stream": 2,
  none: 0,
};
/** A list's levels and values are decoded, gathered across pages and joined. */
const LIST_READING_COPIES = 2;

/** A column's window, batch and buffers, however small its pages are. */
const OPEN_COLUMN_BYTES = 20 * KiB;

interface Candidate extends Omit<SurveyedChunk, "reader"> {
  readonly file: FileRef;
  readonly largest: Largest;
}

/** For one leaf of a column, over all files. */
interface LeafSizes {
  readonly width: number;
  readonly largest: Largest;
}

const bulkOf = ({ chunk, rows }: Candidate): number => chunk.uncompressedSize + LEVEL_BYTES * (chunk.valueCount - rows);
const bulkiest = (all: Candidate[]): Candidate[] => all.sort((a, b) => bulkOf(b) - bulkOf(a)).slice(0, MOST_CHUNKS);

async function surveyColumns(store: ObjectStore, table: StoredTable, names: readonly string[]) {
  const columns = new Map(names.map((name) => [name, [] as LeafSizes[]]));
  let candidates: Candidate[] = [];
  for (const { ref: file } of table.files) {
    const footer = await withReader(store, file, readFooter);
    for (const [name, leaves] of columns) {
      const field = fieldOf(footer, file, { name, type: { kind: "null" } });
      for (const [at, leaf] of field?.leaves.entries() ?? []) {
        leaves[at] ??= { width: leaf.width, largest: nothingLarge() };
        const { largest } = leaves[at];
        for (const [group, rows] of footer.groupRows.entries()) {
          const candidate = { file, leaf, rows, largest, chunk: footer.chunk(group, leaf.index) };
          if (bulkOf(candidate) > ORDINARY_BYTES) candidates.push(candidate);
          else largest.pageBytes = Math.max(largest.pageBytes, candidate.chunk.uncompressedSize);
        }
        if (candidates.length > 2 * MOST_CHUNKS) candidates = bulkiest(candidates);
      }
    }
  }
  using scope = createArena(SURVEY_ARENA_BYTES).open("looking for the largest page");
  const allowance = { ...ALLOWANCE };
  for (const { file, largest, ...rest } of bulkiest(candidates))
    if (allowance.pages > 0)
      await withReader(store, file, (reader) => surveyChunk(scope, { ...rest, reader }, largest, allowance));
  return columns;
}

const canBeLong = (type: DataType): boolean => isNested(type) || !arrayTypeOf(type);

/** Whether a slot may be as long as an input's longest value. Numbers of a stated size, such as a padded list, are not. */
const keepsLength = ({ type, node }: Slot): boolean =>
  canBeLong(type) && (node.kind !== "step" || node.rowBytes === undefined || canBeLong(elementType(type)));

/** For each input, how many copies of its longest value the job holds at once. */
function copiesOf({ outputs, requests }: Program, way: OutputWay): Map<string, number> {
  const copies = new Map<string, number>();
  const use = (slot: Slot, atEnd: number) => {
    const nodes = allNodesBehind([slot]);
    const isSorted = nodes.some(
      (node) => node.kind === "source" && node.made?.inputs.some(({ type }) => canBeLong(type)),
    );
    const steps = nodes.filter((node) => node.kind === "step" && node.outputs.some(keepsLength));
    const isLookedUp = nodes.some((node) => node.kind === "step" && node.lookup && canBeLong(node.inputs[0].type));
    const count = Math.max(
      isLookedUp ? COPIES.lookup : 0,
      isSorted ? COPIES.barrier : 0,
      (keepsLength(slot) ? atEnd : 0) + COPIES.step * steps.length,
    );
    for (const { name } of sourcesBehind([slot])) copies.set(name, Math.max(count, copies.get(name) ?? 0));
  };
  for (const { slot } of outputs) use(slot, OUTPUT_COPIES[way]);
  for (const { kind, inputs, pass } of requests.values())
    for (const slot of pass > 0 ? inputs : []) use(slot, kind === "keyed" ? COPIES.key : 0);
  return copies;
}

function leafBytes({ width, largest }: LeafSizes, copies: number): number {
  const { pageBytes, dictionaryBytes, valueBytes, listLength } = largest;
  const listBytes = listLength * (LEVEL_BYTES + (width || 4));
  // A statistic keeps a copy of the dictionary.
  return pageBytes + 2 * dictionaryBytes + copies * valueBytes + (copies + LIST_READING_COPIES) * listBytes;
}

const longestRowOf = ({ width, largest }: LeafSizes): number => largest.valueBytes + largest.listLength * (width || 4);

/** The inputs that are read together: those that one output or statistic needs, or else all of them. */
function inputSets({ outputs, requests }: Program, takesWholeRows: boolean): string[][] {
  const items = [...outputs.map(({ slot }) => [slot]), ...[...requests.values()].map(({ inputs }) => inputs)];
  const sourcesOf = (slots: readonly Slot[]) => sourcesBehind(slots).map(({ outputs }) => outputs[0]);
  const reading = items.map(sourcesOf).filter((sources) => sources.length > 0);
  const sets = takesWholeRows ? [reading] : splitIntoLanes(reading, (sources) => sources);
  return sets.map((set) => sourcesBehind(set.flat()).map(({ name }) => name));
}

export interface LargestRows {
  /** The arena in which a task can take the table's largest pages and rows through the program. */
  readonly arenaBytes: number;
  /** The size of an output row that has the longest value of every column. */
  readonly outputRowBytes: number;
}

export async function measureLargestRows(
  store: ObjectStore,
  table: StoredTable,
  program: Program,
  way: OutputWay,
): Promise<LargestRows> {
  const takesWholeRows = way === "arranged" || isStreamed(way);
  const copies = copiesOf(program, way);
  const columns = await surveyColumns(store, table, [...copies.keys()]);
  const keptCopies = table.files.some(({ selections }) => selections?.some(Boolean)) ? COPIES.step : 0;
  const leavesOf = (name: string) => columns.get(name) ?? [];
  const bytesOf = (names: readonly string[]) => {
    const leaves = names.flatMap((name) => leavesOf(name).map((leaf) => ({ name, leaf })));
    // Only one page at a time is being decompressed.
    const stored = leaves.reduce((most, { leaf }) => Math.max(most, leaf.largest.compressedBytes), 0);
    return (
      stored + sumOf(leaves, ({ name, leaf }) => OPEN_COLUMN_BYTES + leafBytes(leaf, copies.get(name)! + keptCopies))
    );
  };
  const readBytes = inputSets(program, takesWholeRows).reduce((most, names) => Math.max(most, bytesOf(names)), 0);
  const passedOn = program.outputs.flatMap(({ slot }) => (keepsLength(slot) ? sourcesBehind([slot]) : []));
  return {
    arenaBytes: arenaBytesFor(readBytes + (takesWholeRows ? program.outputs.length * OPEN_COLUMN_BYTES : 0)),
    outputRowBytes: sumOf(passedOn, ({ name }) => sumOf(leavesOf(name), longestRowOf)),
  };
}
