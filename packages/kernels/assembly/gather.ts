import { at32, copyWide, signBits } from "./shared";

function gatherAs<T>(values: usize, indices: usize, count: u32, out: usize): void {
  const end = indices + (count << 2);
  for (; indices + 16 <= end; indices += 16) {
    store<T>(out, load<T>(values + load<u32>(indices) * sizeof<T>()));
    store<T>(out, load<T>(values + load<u32>(indices, 4) * sizeof<T>()), sizeof<T>());
    store<T>(out, load<T>(values + load<u32>(indices, 8) * sizeof<T>()), 2 * sizeof<T>());
    store<T>(out, load<T>(values + load<u32>(indices, 12) * sizeof<T>()), 3 * sizeof<T>());
    out += 4 * sizeof<T>();
  }
  for (; indices < end; indices += 4) {
    store<T>(out, load<T>(values + load<u32>(indices) * sizeof<T>()));
    out += sizeof<T>();
  }
}

/** Indices are checked where they are decoded, so every one here is in range. */
export function gather(values: usize, width: u32, indices: usize, count: u32, out: usize): void {
  if (width === 4) gatherAs<u32>(values, indices, count, out);
  else if (width === 8) gatherAs<u64>(values, indices, count, out);
  else gatherAs<u8>(values, indices, count, out);
}

/** Writes the offsets of the chosen rows laid end to end, and returns their total length. */
export function gatherOffsets(offsets: usize, indices: usize, count: u32, out: usize): f64 {
  let total: u64 = 0;
  store<u32>(out, 0);
  for (let row: u32 = 0; row < count; row++) {
    const source = offsets + (at32(indices, row) << 2);
    total += load<u32>(source, 4) - load<u32>(source);
    store<u32>(out + (row << 2), u32(total), 4);
  }
  return f64(total);
}

const TOUCHED = memory.data(4);
const TOUCHED_ROWS: u32 = 128;
/** Rows that lie this far apart are taken to miss the processor's cache. */
const FAR_BYTES: u32 = 1 << 18;

/** Loading both ends of each array in the tightest of loops overlaps their cache misses, which copying them does not. */
function touchByteArrays(offsets: usize, bytes: usize, indices: usize, end: usize): void {
  let touched: u32 = 0;
  for (; indices < end; indices += 4) {
    const source = offsets + (load<u32>(indices) << 2);
    touched |= load<u8>(bytes + load<u32>(source)) | load<u8>(bytes + load<u32>(source, 4));
  }
  store<u32>(TOUCHED, touched);
}

export function gatherBytes(offsets: usize, bytes: usize, indices: usize, count: u32, out: usize): void {
  for (const end = indices + (count << 2); indices < end; ) {
    const stop = min(end, indices + (TOUCHED_ROWS << 2));
    const distance = abs<i32>(at32(offsets, load<u32>(stop - 4)) - at32(offsets, load<u32>(indices)));
    if (u32(distance) > FAR_BYTES) touchByteArrays(offsets, bytes, indices, stop);
    for (; indices < stop; indices += 4) {
      const source = offsets + (load<u32>(indices) << 2);
      const length = load<u32>(source, 4) - load<u32>(source);
      inline.always(copyWide(out, bytes + load<u32>(source), length));
      out += length;
    }
  }
}

/** Writes the positions of the elements of the chosen lists, end to end. */
export function gatherPositions(offsets: usize, indices: usize, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const source = offsets + (at32(indices, row) << 2);
    const length = load<u32>(source, 4) - load<u32>(source);
    inline.always(sequence(load<u32>(source), length, out));
    out += length << 2;
  }
}

/** Writes `first`, `first + 1` and so on. */
export function sequence(first: u32, count: u32, out: usize): void {
  let lanes = i32x4.add(i32x4.splat(first), i32x4(0, 1, 2, 3));
  for (const end = out + (count << 2); out < end; out += 16) {
    v128.store(out, lanes);
    lanes = i32x4.add(lanes, i32x4.splat(4));
  }
}

export function isSequence(rows: usize, count: u32): bool {
  for (const end = rows + (count << 2); rows + 4 < end; rows += 4)
    if (load<u32>(rows, 4) !== load<u32>(rows) + 1) return false;
  return true;
}

/** As `sequence`, in i64. */
export function wideSequence(first: f64, count: u32, out: usize): void {
  for (let row: u32 = 0, value = i64(first); row < count; row++) store<i64>(out + (row << 3), value++);
}

/** Writes each u64 shifted right, as u32. */
export function shiftWide(values: usize, count: u32, bits: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) store<u32>(out + (row << 2), u32(load<u64>(values + (row << 3)) >> bits));
}

/** Writes each u32 shifted right. */
export function shiftNarrow(values: usize, count: u32, bits: u32, out: usize): void {
  for (let at: usize = 0; at < count << 2; at += 16) v128.store(out + at, i32x4.shr_u(v128.load(values + at), bits));
}

/** Copies u32 values, adding `shift` to each. */
export function shiftOffsets(offsets: usize, count: u32, shift: i32, out: usize): void {
  const shifts = i32x4.splat(shift);
  let row: u32 = 0;
  for (; row + 4 <= count; row += 4) v128.store(out + (row << 2), i32x4.add(v128.load(offsets + (row << 2)), shifts));
  for (; row < count; row++) store<u32>(out + (row << 2), at32(offsets, row) + shift);
}

function increment(cell: usize): void {
  store<u32>(cell, load<u32>(cell) + 1);
}

const LANE_BYTES: u32 = 1024;
const LANES = memory.data(4 * LANE_BYTES, 16);

/** Adds one to `counts[index]` for each index, all of which are below `size`. */
export function histogram(indices: usize, count: u32, counts: usize, size: u32): void {
  // Repeats of one index wait on each other's stores, so few entries are counted in four copies.
  const spread = size << 2 <= LANE_BYTES && count > 4 * size;
  const cells = spread ? LANES : counts;
  const stride = spread ? LANE_BYTES : 0;
  const end = indices + (count << 2);
  for (; indices + 16 <= end; indices += 16) {
    increment(cells + (load<u32>(indices) << 2));
    increment(cells + stride + (load<u32>(indices, 4) << 2));
    increment(cells + 2 * stride + (load<u32>(indices, 8) << 2));
    increment(cells + 3 * stride + (load<u32>(indices, 12) << 2));
  }
  for (; indices < end; indices += 4) increment(counts + (load<u32>(indices) << 2));
  if (!spread) return;
  for (let lane = LANES; lane < LANES + 4 * LANE_BYTES; lane += LANE_BYTES) {
    // Past `size` a lane has only zeros.
    for (let at: u32 = 0; at < size << 2; at += 16) {
      v128.store(counts + at, i32x4.add(v128.load(counts + at), v128.load(lane + at)));
      v128.store(lane + at, i32x4.splat(0));
    }
  }
}

function signsOf(numbers: usize): u64 {
  return inline.always(
    signBits(v128.load(numbers), v128.load(numbers, 16), v128.load(numbers, 32), v128.load(numbers, 48)),
  );
}

/** Lists the rows whose i32 is negative, and returns their number. */
export function negativeRows(numbers: usize, count: u32, out: usize): u32 {
  const start = out;
  for (let row: u32 = 0; row < count; row += 64) {
    let signs = inline.always(signsOf(numbers));
    if (row + 64 <= count) {
      signs |= (inline.always(signsOf(numbers + 64)) << 16) | (inline.always(signsOf(numbers + 128)) << 32);
      signs |= inline.always(signsOf(numbers + 192)) << 48;
    } else {
      for (let at: u32 = 16; row + at < count; at += 16) signs |= signsOf(numbers + (at << 2)) << at;
      signs &= (u64(1) << (count - row)) - 1;
    }
    for (; signs !== 0; signs &= signs - 1) {
      store<u32>(out, row + u32(ctz(signs)));
      out += 4;
    }
    numbers += 256;
  }
  return u32(out - start) >> 2;
}

/** Replaces each u32 number with the next of that number's places, which `next` holds. */
export function placeRows(numbers: usize, count: u32, next: usize): void {
  for (const end = numbers + (count << 2); numbers < end; numbers += 4) {
    const cell = next + (load<u32>(numbers) << 2);
    store<u32>(numbers, load<u32>(cell));
    inline.always(increment(cell));
  }
}

function scatterAs<T>(values: usize, positions: usize, count: u32, target: usize): void {
  for (const end = positions + (count << 2); positions < end; positions += 4, values += sizeof<T>())
    store<T>(target + load<u32>(positions) * sizeof<T>(), load<T>(values));
}

/** As `scatter`, for values of 1, 4 or 8 bytes. */
export function scatterValues(values: usize, width: u32, positions: usize, count: u32, target: usize): void {
  if (width === 4) scatterAs<u32>(values, positions, count, target);
  else if (width === 8) scatterAs<u64>(values, positions, count, target);
  else scatterAs<u8>(values, positions, count, target);
}

/** `target[positions[i]] = values[i]`, for u32. */
export function scatter(values: usize, positions: usize, count: u32, target: usize): void {
  scatterAs<u32>(values, positions, count, target);
}

/** Brings some memory into the processor's cache. Read in order, it comes several times as fast as at random. */
export function prefetch(start: usize, size: u32): void {
  let touched: u32 = 0;
  for (let at: u32 = 0; at < size; at += 64) touched |= load<u8>(start + at);
  store<u32>(TOUCHED, touched);
}
