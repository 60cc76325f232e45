import {
  type Arena,
  Dictionary,
  dictionaryVector,
  type FlatVector,
  isFlat,
  type Scope,
  scalarsOf,
  sumOf,
  type Vector,
  vectorBytes,
} from "@millrace/core";
import type { Pending } from "@millrace/gpu";
import { concat, slice } from "@millrace/kernels";
import { batchSizes } from "../../runtime/task-memory.ts";
import type { ScannedBatch } from "../../table/slice-batches.ts";

/** With the one that is being computed. */
const MOST_BATCHES = 3;
/** For each value: its answer, and the key that it is converted to. */
const ANSWER_BYTES = 16;

/** Work for the device on each value of one of the scanned columns. */
export interface EarlyCall {
  readonly column: number;
  /** Whether it also works on a dictionary's entries. */
  readonly takesEntries: boolean;
  start(scope: Scope, values: FlatVector): Promise<Pending<FlatVector>>;
}

/** A copy of a batch or of a dictionary, with the answers for it. */
class Copy implements Disposable {
  readonly scope: Scope;
  readonly pending = new Map<EarlyCall, Pending<FlatVector>>();

  constructor(arena: Arena) {
    this.scope = arena.open("batches on their way through the GPU");
  }

  [Symbol.dispose](): void {
    for (const answer of this.pending.values()) answer[Symbol.dispose]();
    this.scope[Symbol.dispose]();
  }
}

interface Held {
  readonly batch: ScannedBatch;
  readonly copy: Copy;
  /** The reader's own, of which this batch has copies. */
  readonly dictionaries: ReadonlySet<Dictionary>;
  readonly answers: ReadonlyMap<EarlyCall, Pending<FlatVector>>;
}

const applies = (call: EarlyCall, { columns }: ScannedBatch): boolean =>
  call.takesEntries || isFlat(scalarsOf(columns[call.column]));

/**
 * Keeps several batches in flight. It copies each as it is scanned and starts the device's work on it, and passes it on
 * only after later ones. So the device works while the host decodes, computes and writes.
 */
export class ReadAhead {
  readonly #arena: Arena;
  readonly #calls: readonly EarlyCall[];
  /** The oldest first. */
  readonly #held: Held[] = [];
  readonly #dictionaries = new Map<Dictionary, { readonly copy: Copy; readonly dictionary: Dictionary }>();
  #current: { readonly batch: ScannedBatch; readonly answers: ReadonlyMap<EarlyCall, FlatVector> } | undefined;
  /** The row of the current batch at which the steps' inputs start. */
  start = 0;

  constructor(arena: Arena, calls: readonly EarlyCall[]) {
    this.#arena = arena;
    this.#calls = calls;
  }

  /** The same batches. One that has no work for the device, or that there is no room to copy, passes as it is. */
  async *over(batches: AsyncIterable<ScannedBatch>): AsyncGenerator<ScannedBatch, void, undefined> {
    const held = this.#held;
    try {
      for await (const batch of batches) {
        const hasWork = this.#calls.some((call) => applies(call, batch));
        while (held.length > 0 && !(hasWork && this.#hasRoomFor(batch))) yield* this.#passOldest();
        if (hasWork && this.#hasRoomFor(batch)) await this.#hold(batch);
        else yield batch;
        if (held.length === MOST_BATCHES) yield* this.#passOldest();
      }
      while (held.length > 0) yield* this.#passOldest();
    } finally {
      for (const { copy } of [...held.splice(0), ...this.#dictionaries.values()]) copy[Symbol.dispose]();
      this.#dictionaries.clear();
    }
  }

  /** The call's answers for a step's input, if they were asked for ahead. */
  answer(scope: Scope, call: EarlyCall, input: Vector): FlatVector | undefined {
    const answer = this.#current?.answers.get(call);
    if (!answer) return undefined;
    let column = this.#current!.batch.columns[call.column];
    let [start, end] = [this.start, this.start + input.length];
    for (; column.layout === "list"; column = column.elements) {
      const { offsets, elements, length } = column;
      // As `slice` takes them.
      [start, end] = end - start === length ? [0, elements.length] : [offsets[start], offsets[end]];
    }
    if (column.layout !== "dictionary") return slice(scope, answer, start, end);
    // A large dictionary may have been spelt out since.
    return scalarsOf(input).layout === "dictionary" ? answer : undefined;
  }

  #hasRoomFor({ columns }: ScannedBatch): boolean {
    const { capacity, freeBytes } = this.#arena;
    const bytesOf = (vector: Vector): number => {
      if (vector.layout === "list") return 5 * vector.length + bytesOf(vector.elements);
      if (vector.layout === "struct") return vector.length + sumOf(vector.fields, bytesOf);
      if (vector.layout !== "dictionary") return vectorBytes(vector) + ANSWER_BYTES * vector.length;
      const { dictionary, length } = vector;
      return 4 * length + (this.#dictionaries.has(dictionary) ? 0 : bytesOf(dictionary.entries));
    };
    const heldBytes = sumOf([...this.#held, ...this.#dictionaries.values()], ({ copy }) => copy.scope.bytes);
    return heldBytes + sumOf(columns, bytesOf) <= Math.min(2 * batchSizes(capacity).inputBytes, freeBytes / 4);
  }

  async #hold(scanned: ScannedBatch): Promise<void> {
    const copy = new Copy(this.#arena);
    const dictionaries = new Set<Dictionary>();
    const answers = new Map<EarlyCall, Pending<FlatVector>>();
    const columns: Vector[] = [];
    this.#held.push({ batch: { ...scanned, columns }, copy, dictionaries, answers });
    for (const column of scanned.columns) columns.push(this.#copy(copy.scope, column, dictionaries));
    for (const call of this.#calls.filter((each) => applies(each, scanned))) {
      const leaf = scalarsOf(scanned.columns[call.column]);
      const shared = leaf.layout === "dictionary" ? this.#dictionaries.get(leaf.dictionary) : undefined;
      const { pending, scope } = shared?.copy ?? copy;
      const values = shared?.dictionary.entries ?? (scalarsOf(columns[call.column]) as FlatVector);
      if (!pending.has(call)) pending.set(call, await call.start(scope, values));
      answers.set(call, pending.get(call)!);
    }
  }

  /** Unlike `concat`, it keeps dictionaries, each of which it copies once. */
  #copy(scope: Scope, vector: Vector, used: Set<Dictionary>): Vector {
    if (isFlat(vector)) return concat(scope, [vector]);
    if (vector.layout === "dictionary") {
      used.add(vector.dictionary);
      return dictionaryVector(scope.copy(Int32Array, vector.indices), this.#copyOnce(vector.dictionary));
    }
    const valid = vector.valid && scope.copy(Uint8Array, vector.valid);
    if (vector.layout === "struct")
      return { ...vector, valid, fields: vector.fields.map((field) => this.#copy(scope, field, used)) };
    const offsets = scope.copy(Int32Array, vector.offsets);
    return { ...vector, valid, offsets, elements: this.#copy(scope, vector.elements, used) };
  }

  #copyOnce(original: Dictionary): Dictionary {
    if (!this.#dictionaries.has(original)) {
      const copy = new Copy(this.#arena);
      const dictionary = new Dictionary(concat(copy.scope, [original.entries]) as FlatVector, copy.scope);
      this.#dictionaries.set(original, { copy, dictionary });
    }
    return this.#dictionaries.get(original)!.dictionary;
  }

  async *#passOldest(): AsyncGenerator<ScannedBatch, void, undefined> {
    const [{ batch, copy, answers: pending }] = this.#held;
    const answers = new Map<EarlyCall, FlatVector>();
    for (const [call, answer] of pending) answers.set(call, await answer.get());
    this.#current = { batch, answers };
    yield batch;
    this.#current = undefined;
    this.#held.shift();
    copy[Symbol.dispose]();
    for (const [original, unused] of this.#dictionaries) {
      if (this.#held.some(({ dictionaries }) => dictionaries.has(original))) continue;
      unused.copy[Symbol.dispose]();
      this.#dictionaries.delete(original);
    }
  }
}
