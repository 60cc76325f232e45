import { type Arena, type ArrayType, Scope } from "@millrace/core";

/** A cell is an array's bytes, and the slack that kernels may write into after it. */
const ARRAY_BYTES = 32;
const CELL_BYTES = 64;

/**
 * The scope of a single row. Every row makes the same small allocations in the same order, so the nth of them
 * gets the nth cell of one block, and the very view that it got last time. Larger arrays come from the arena.
 */
export class RowScope extends Scope {
  readonly #base: number;
  readonly #cells: number;
  readonly #views: ArrayBufferView[] = [];
  readonly #types: unknown[] = [];
  readonly #lengths: number[] = [];
  #next = 0;

  constructor(arena: Arena, cells: number) {
    super(arena, "a row", () => {});
    this.#cells = cells;
    this.#base = arena.open(this.owner).allocate(Uint8Array, cells * CELL_BYTES).byteOffset;
  }

  override allocate<T extends ArrayBufferView>(type: ArrayType<T>, length: number): T {
    const cell = this.#next;
    if (this.#types[cell] !== type || this.#lengths[cell] !== length) {
      if (cell === this.#cells || length * type.BYTES_PER_ELEMENT > ARRAY_BYTES) return super.allocate(type, length);
      this.#views[cell] = new type(this.arena.buffer, this.#base + cell * CELL_BYTES, length);
      this.#types[cell] = type;
      this.#lengths[cell] = length;
    }
    this.#next++;
    return this.#views[cell] as T;
  }

  override free(array: ArrayBufferView): void {
    const offset = array.byteOffset - this.#base;
    if (offset < 0 || offset >= this.#cells * CELL_BYTES) super.free(array);
  }

  override reset(): void {
    this.#next = 0;
    super.reset();
  }
}
