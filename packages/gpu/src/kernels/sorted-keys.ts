import { arrayTypeOf, bytesVector, type DataType, fixedVector, KiB, type Scope, sumOf } from "@millrace/core";
import type { KeyOrder, SortedCounts, Weighted } from "@millrace/kernels";
import { wordsFor } from "../link/channel.ts";
import type { Block } from "../pool.ts";
import type { Workspace } from "../workspace.ts";
import { RECORD_HEADER_WORDS } from "./hash-shaders.ts";
import type { HashTable } from "./hash-table.ts";
import { COLLECT, MERGE, MOST_MERGED, SPELL, SPELL_BYTES, TEXT_HEADER_WORDS } from "./sort-shaders.ts";

/** One dispatch must cover them. */
const MOST_KEYS = 2 ** 26;
/** Room for the longest key. */
const LEAST_READ_BYTES = 4 * KiB;
const BYTE_ARRAY_STRIDE = 4;

type Totals = Pick<SortedCounts, "valueCount" | "missingCount">;

function layoutOf(type: DataType) {
  const array = arrayTypeOf(type);
  const isSigned = array === Int32Array || array === BigInt64Array;
  return { stride: array ? 1 + array.BYTES_PER_ELEMENT / 4 : BYTE_ARRAY_STRIDE, sign: isSigned ? 2 ** 31 : 0 };
}

/** Integers or byte arrays with their counts, sorted on the device. The host only copies them out. */
export class GpuSortedKeys implements SortedCounts {
  readonly size: number;
  readonly valueCount: number;
  readonly missingCount: number;
  readonly #workspace: Workspace;
  readonly #type: DataType;
  readonly #layout: ReturnType<typeof layoutOf>;
  readonly #blocks: readonly Disposable[];
  readonly #text: Block;
  /** For what one `read` gives. */
  readonly #stretch: Block;
  #entries: Block;
  #spare: Block;

  /** Undefined if the pool has no room beside the tables, which must have been measured. */
  static reserve(workspace: Workspace, type: DataType, tables: readonly HashTable[], totals: Totals) {
    const { stride } = layoutOf(type);
    const size = sumOf(tables, ({ load }) => load.keys);
    const keyWords = sumOf(tables, ({ load }) => load.words) - RECORD_HEADER_WORDS * size;
    const textWords = TEXT_HEADER_WORDS + (stride === BYTE_ARRAY_STRIDE ? size + keyWords : 0);
    const blocks =
      size <= MOST_KEYS &&
      workspace.allocateAllIfFree([4 * stride * size, 4 * stride * size, 4 * textWords, workspace.batchBytes]);
    return blocks ? new GpuSortedKeys(workspace, type, blocks, size, totals) : undefined;
  }

  private constructor(
    workspace: Workspace,
    type: DataType,
    blocks: readonly (Block & Disposable)[],
    size: number,
    totals: Totals,
  ) {
    this.#workspace = workspace;
    this.#type = type;
    this.#layout = layoutOf(type);
    this.#blocks = blocks;
    [this.#entries, this.#spare, this.#text, this.#stretch] = blocks;
    this.size = size;
    this.valueCount = totals.valueCount;
    this.missingCount = totals.missingCount;
  }

  /** Call it within an operation. The tables are not needed afterwards. */
  async sort(tables: readonly HashTable[], order: KeyOrder): Promise<void> {
    const { stream } = this.#workspace;
    const { size: count } = this;
    stream.clear({ ...this.#text, size: 4 * TEXT_HEADER_WORDS });
    for (const table of tables) await table.runOverSlots(COLLECT, [this.#entries, this.#text], this.#layout);
    for (let runLength = 1; runLength < count; runLength *= 2) {
      const merged = Math.min(2 * runLength, MOST_MERGED);
      const parameters = { ...this.#layout, count, runLength, merged, byWeight: Number(order === "count") };
      const batch = { rows: Math.ceil(count / merged), arrays: [], parameters };
      await stream.run(MERGE, [this.#spare, this.#entries, this.#text], batch);
      [this.#entries, this.#spare] = [this.#spare, this.#entries];
    }
  }

  read(scope: Scope, first: number, wantedBytes: number): Promise<Weighted> {
    const workspace = this.#workspace;
    // A byte array may touch the word after its last.
    const mostBytes = Math.min(Math.max(wantedBytes, LEAST_READ_BYTES), workspace.batchBytes - 8);
    return workspace.exclusively(async () => {
      const array = arrayTypeOf(this.#type);
      const rowBytes = 4 * this.#layout.stride + (array ? 0 : this.#text.size / this.size);
      const rows = Math.min(this.size - first, Math.floor(mostBytes / rowBytes));
      const keyWords = (rows * (array?.BYTES_PER_ELEMENT ?? 4)) / 4;
      const parameters = { ...this.#layout, first };
      await workspace.stream.run(SPELL, this.#spelling, { rows, arrays: [], parameters });
      const words = await workspace.stream.read(this.#stretch, 0, scope.allocate(Uint32Array, keyWords + rows));
      const weights = words.subarray(keyWords);
      if (array) return { values: fixedVector(this.#type, new array(words.buffer, words.byteOffset, rows)), weights };
      const values = await this.#byteArrays(scope, first, words.subarray(0, rows), mostBytes);
      return { values, weights: weights.subarray(0, values.length) };
    });
  }

  [Symbol.dispose](): void {
    for (const block of this.#blocks) block[Symbol.dispose]();
  }

  get #spelling(): Block[] {
    return [this.#stretch, this.#entries, this.#text];
  }

  /** As many as fit in `mostBytes`. */
  async #byteArrays(scope: Scope, first: number, lengths: Uint32Array, mostBytes: number) {
    const { stream } = this.#workspace;
    const all = scope.allocate(Int32Array, lengths.length + 1);
    let [rows, end] = [0, 0];
    for (all[0] = 0; rows < lengths.length && end + lengths[rows] <= mostBytes; all[++rows] = end) end += lengths[rows];
    if (rows === 0) throw this.#workspace.fail("it returned a table that makes no sense");
    const offsets = all.subarray(0, rows + 1);
    const bytes = scope.allocate(Uint8Array, 4 * wordsFor(end));
    stream.clear({ ...this.#stretch, size: bytes.length + 4 });
    await stream.run(SPELL_BYTES, this.#spelling, { rows, arrays: [offsets], parameters: { first } });
    return bytesVector(this.#type, offsets, await stream.read(this.#stretch, 0, bytes));
  }
}
