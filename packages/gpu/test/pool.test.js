import { ALIGNMENT, Pool } from "@millrace/gpu";
import fc from "fast-check";
import { expect, test } from "vitest";

const overlap = (a, b) => a.buffer === b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;

/** The largest gap that the live blocks leave in a slab, found without the pool's help. */
function largestGap(slab, live) {
  const blocks = live.filter(({ buffer }) => buffer === slab).sort((a, b) => a.offset - b.offset);
  const ends = [0, ...blocks.map(({ offset, size }) => offset + size)];
  return Math.max(...ends.map((end, at) => (blocks[at]?.offset ?? slab.size) - end));
}

test("blocks are aligned, apart and under the cap, are refused only for want of room, and coalesce", () => {
  const action = fc.oneof(fc.record({ take: fc.nat(9000) }), fc.record({ free: fc.nat() }));
  const actions = fc.array(action, { maxLength: 120, size: "max" });
  const property = fc.property(fc.integer({ min: 4096, max: 60_000 }), actions, (cap, steps) => {
    const [slabs, live] = [[], []];
    const pool = new Pool(cap, 8192, (size) => slabs[slabs.push({ size }) - 1]);
    for (const { take, free } of steps) {
      if (take === undefined) {
        if (live.length > 0) pool.release(live.splice(free % live.length, 1)[0]);
        continue;
      }
      const block = pool.allocate(take);
      if (block) {
        const fits = block.size >= take && block.offset + block.size <= block.buffer.size;
        expect([block.offset % ALIGNMENT, fits, live.some((other) => overlap(block, other))]).toEqual([0, true, false]);
        live.push(block);
      } else if (take <= pool.slabBytes) {
        expect(slabs.length * pool.slabBytes).toBe(pool.capacity);
        expect(Math.max(...slabs.map((slab) => largestGap(slab, live)))).toBeLessThan(Math.max(take, 1));
      }
    }
    expect(pool.freeBytes).toBe(live.reduce((left, { size }) => left - size, pool.capacity));
    for (const block of live) pool.release(block);
    let whole = 0;
    while (pool.allocate(pool.slabBytes)) whole += pool.slabBytes;
    expect(whole).toBe(pool.capacity);
    expect(slabs.reduce((total, { size }) => total + size, 0)).toBeLessThanOrEqual(cap);
  });
  fc.assert(property, { seed: 5, numRuns: 150 });
});

test("a block cannot be freed twice", () => {
  const pool = new Pool(4096, 4096, () => ({}));
  const block = pool.allocate(1);
  pool.release(block);
  expect(() => pool.release(block)).toThrow("freed twice");
});

test("a large pool starts with a small slab, and still gives out all that it has", () => {
  const [MiB, created] = [2 ** 20, []];
  const pool = new Pool(2048 * MiB, 1024 * MiB, (bytes) => created.push(bytes / MiB));
  pool.allocate(MiB);
  expect(created).toEqual([32]);
  for (const size of [700, 500, 324, 256, 128, 64, 32, 31]) expect(pool.allocate(size * MiB)).toBeDefined();
  expect([created, pool.allocate(13 * MiB)]).toEqual([[32, 1024, 512, 256, 128, 64, 32], undefined]);
});
