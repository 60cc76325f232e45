import { type Arena, type ArrayType, Scope } from "@millrace/core";

const MOST_POOLED_BYTES = 16;

/** Views of one type and length, the first `used` of which this row has taken. */
interface Pool {
  readonly type: unknown;
  readonly length: number;
  readonly views: ArrayBufferView[];
  used: number;
}

/**
 * The scope of a single row. Making a view costs more than a kernel does on one value, and every row needs much the
 * same tiny arrays, so those are kept and handed out again. Larger ones come from the arena as usual.
 */
export class RowScope extends Scope {
  readonly #kept: Scope;
  readonly #pools: Pool[] = [];

  constructor(arena: Arena) {
    super(arena, "a row", -1);
    this.#kept = arena.open(this.owner);
  }

  override allocate<T extends ArrayBufferView>(type: ArrayType<T>, length: number): T {
    const pools = this.#pools;
    for (let at = 0; at < pools.length; at++) {
      const pool = pools[at];
      if (pool.type !== type || pool.length !== length) continue;
      if (pool.used === pool.views.length) pool.views.push(this.#kept.allocate(type, length));
      return pool.views[pool.used++] as T;
    }
    if (length * type.BYTES_PER_ELEMENT > MOST_POOLED_BYTES) return super.allocate(type, length);
    pools.push({ type, length, views: [], used: 0 });
    return this.allocate(type, length);
  }

  override free(array: ArrayBufferView): void {
    if (array.byteLength > MOST_POOLED_BYTES) super.free(array);
  }

  override reset(): void {
    for (const pool of this.#pools) pool.used = 0;
    super.reset();
  }
}
