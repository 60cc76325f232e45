// Open-addressing tables from a key to its number, in order of arrival. A slot holds the key mixed by a
// bijection, so keys of up to 8 bytes are compared without leaving the slot:
//   narrow (4-byte keys): mixed u32, number + 1        wide: mixed u64, length u32, number + 1
// A slot's position follows the top bits of the mixed key, so growing a table reads and writes it in order.
import { at32, compareBytes, copyWide, isValid, loadPrefix } from "./shared";

/** WebAssembly cannot prefetch. Instead a block's slots are first all loaded, which overlaps their cache misses. */
const BLOCK: u32 = 256;
const MIXED = memory.data(BLOCK * 8, 16);
const TOUCHED = memory.data(4);

function mix32(key: u32): u32 {
  key *= 0x9e3779b1;
  return (key ^ (key >> 15)) * 0x85ebca6b;
}

function mix64(key: u64): u64 {
  key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15;
  return (key ^ (key >> 29)) * 0xbf58476d1ce4e5b9;
}

function mixBytes(bytes: usize, length: u32): u64 {
  let state: u64 = length;
  for (; length > 8; length -= 8) {
    state = rotl<u64>((state ^ load<u64>(bytes)) * 0x9fb21c651e98df25, 29);
    bytes += 8;
  }
  return inline.always(mix64(state * 0x2545f4914f6cdd1d + inline.always(loadPrefix(bytes, length))));
}

function position(topBits: u32, capacity: u32): usize {
  return usize((u64(topBits) * capacity) >> 32);
}

/**
 * Writes the number of each 4-byte key, or -1 if it is missing or unknown. Given a `keyStore`, unknown keys are
 * added to it and to the table, which must have room. Returns the new size.
 */
export function probeNarrow(
  slots: usize,
  capacity: u32,
  size: u32,
  keyStore: usize,
  keys: usize,
  valid: usize,
  count: u32,
  out: usize,
): u32 {
  const slotsEnd = slots + (capacity << 3);
  for (let first: u32 = 0; first < count; first += BLOCK) {
    const end = min(count, first + BLOCK);
    if (capacity > 32768) {
      let touched: u32 = 0;
      for (let row = first; row < end; row++)
        touched |= load<u32>(slots + (position(inline.always(mix32(at32(keys, row))), capacity) << 3));
      store<u32>(TOUCHED, touched);
    }
    for (let row = first; row < end; row++) {
      let found: u32 = 0;
      if (isValid(valid, row)) {
        const key = at32(keys, row);
        const mixed = inline.always(mix32(key));
        let slot = slots + (position(mixed, capacity) << 3);
        for (found = load<u32>(slot, 4); found !== 0 && load<u32>(slot) !== mixed; found = load<u32>(slot, 4)) {
          slot += 8;
          if (slot === slotsEnd) slot = slots;
        }
        if (found === 0 && keyStore !== 0) {
          store<u32>(keyStore + (size << 2), key);
          found = ++size;
          store<u32>(slot, mixed);
          store<u32>(slot, found, 4);
        }
      }
      store<u32>(out + (row << 2), found - 1);
    }
  }
  return size;
}

/** Loads the slots of a block, and for long keys the stored bytes that they lead to. */
function touchWide(slots: usize, capacity: u32, count: u32, offsetStore: usize, keyStore: usize): void {
  let touched: u32 = 0;
  for (let at: u32 = 0; at < count; at++)
    touched |= load<u32>(slots + (position(load<u32>(MIXED + (at << 3), 4), capacity) << 4), 8) - 1;
  if (offsetStore !== 0) {
    for (let at: u32 = 0; at < count; at++) {
      const found = load<u32>(slots + (position(load<u32>(MIXED + (at << 3), 4), capacity) << 4), 12);
      touched |= load<u8>(keyStore + at32(offsetStore, found - u32(found !== 0)));
    }
  }
  store<u32>(TOUCHED, touched);
}

/** As `probeNarrow`, for 8-byte keys or, given `offsets`, byte arrays. Adds unknown keys if `adding`. */
export function probeWide(
  slots: usize,
  capacity: u32,
  size: u32,
  offsetStore: usize,
  keyStore: usize,
  adding: bool,
  offsets: usize,
  keys: usize,
  valid: usize,
  count: u32,
  out: usize,
): u32 {
  const slotsEnd = slots + (capacity << 4);
  for (let first: u32 = 0; first < count; first += BLOCK) {
    const end = min(count, first + BLOCK);
    let longest: u32 = 0;
    for (let row = first; row < end; row++) {
      let mixed: u64;
      if (offsets) {
        const length = at32(offsets, row + 1) - at32(offsets, row);
        longest = max(longest, length);
        mixed = inline.always(mixBytes(keys + at32(offsets, row), length));
      } else mixed = inline.always(mix64(load<u64>(keys + (row << 3))));
      store<u64>(MIXED + ((row - first) << 3), mixed);
    }
    if (capacity > 16384) touchWide(slots, capacity, end - first, longest > 8 ? offsetStore : 0, keyStore);
    for (let row = first; row < end; row++) {
      let found: u32 = 0;
      if (isValid(valid, row)) {
        const mixed = load<u64>(MIXED + ((row - first) << 3));
        const key = keys + (offsets ? at32(offsets, row) : row << 3);
        const length: u32 = offsets ? at32(offsets, row + 1) - at32(offsets, row) : 8;
        let slot = slots + (position(u32(mixed >> 32), capacity) << 4);
        for (found = load<u32>(slot, 12); found !== 0; found = load<u32>(slot, 12)) {
          if (load<u64>(slot) === mixed && load<u32>(slot, 8) === length) {
            if (length <= 8 || compareBytes(key, length, keyStore + at32(offsetStore, found - 1), length) === 0) break;
          }
          slot += 16;
          if (slot === slotsEnd) slot = slots;
        }
        if (found === 0 && adding) {
          if (offsets) {
            const start = at32(offsetStore, size);
            inline.always(copyWide(keyStore + start, key, length));
            store<u32>(offsetStore + (size << 2), start + length, 4);
          } else store<u64>(keyStore + (size << 3), load<u64>(key));
          found = ++size;
          store<u64>(slot, mixed);
          store<u32>(slot, length, 8);
          store<u32>(slot, found, 12);
        }
      }
      store<u32>(out + (row << 2), found - 1);
    }
  }
  return size;
}

/** Moves the slots, of `width` bytes each, into a larger table that is all zeros. */
export function rehash(old: usize, oldCapacity: u32, width: u32, slots: usize, capacity: u32): void {
  const slotsEnd = slots + capacity * width;
  const numberAt = width - 4;
  const topBitsAt = (width >> 1) - 4;
  for (const end = old + oldCapacity * width; old < end; old += width) {
    if (load<u32>(old + numberAt) === 0) continue;
    let slot = slots + position(load<u32>(old + topBitsAt), capacity) * width;
    while (load<u32>(slot + numberAt) !== 0) {
      slot += width;
      if (slot === slotsEnd) slot = slots;
    }
    if (width === 8) store<u64>(slot, load<u64>(old));
    else v128.store(slot, v128.load(old));
  }
}
