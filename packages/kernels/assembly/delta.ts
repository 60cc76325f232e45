// Parquet's DELTA_BINARY_PACKED, and the byte arrays that are built on it. Every length comes from a file.
import { at32, copyWide } from "./shared";

@unmanaged
class Delta {
  last: u64 = 0;
  least: u64 = 0;
  /** The next unread byte, and the end of the page. */
  next: usize = 0;
  end: usize = 0;
  /** Values that are still to come. */
  left: u32 = 0;
  miniblockSize: u32 = 0;
  miniblocks: u32 = 0;
  /** The bit widths of the block's other miniblocks. */
  widths: usize = 0;
  widthsLeft: u32 = 0;
  /** The current miniblock. */
  packed: usize = 0;
  width: u32 = 0;
  used: u32 = 0;
  started: bool = false;
  failed: bool = false;
}

function varint(state: Delta): u64 {
  let value: u64 = 0;
  for (let shift: u64 = 0; shift < 70 && state.next < state.end; shift += 7) {
    const byte = load<u8>(state.next++);
    value |= u64(byte & 127) << shift;
    if (byte < 128) return value;
  }
  state.failed = true;
  return 0;
}

const zigzag = (value: u64): u64 => (value >> 1) ^ (0 - (value & 1));

/** Reads the header into 64 bytes of state. Returns the number of values, or -1 if it is damaged. */
export function startDelta(address: usize, bytes: usize, size: u32): i32 {
  memory.fill(address, 0, offsetof<Delta>());
  const state = changetype<Delta>(address);
  state.next = bytes;
  state.end = bytes + size;
  if (size === 0) return 0;
  const blockSize = varint(state);
  const miniblocks = varint(state);
  const count = varint(state);
  state.last = zigzag(varint(state));
  if (state.failed || miniblocks === 0 || blockSize < miniblocks || blockSize > 1 << 24 || count >> 31) return -1;
  if (blockSize % (8 * miniblocks) !== 0) return -1;
  state.miniblocks = u32(miniblocks);
  state.miniblockSize = state.used = u32(blockSize / miniblocks);
  state.left = u32(count);
  return state.left;
}

function nextMiniblock(state: Delta): bool {
  if (state.widthsLeft === 0) {
    state.least = zigzag(varint(state));
    if (state.failed || state.miniblocks > u32(state.end - state.next)) return false;
    state.widths = state.next;
    state.widthsLeft = state.miniblocks;
    state.next += state.miniblocks;
  }
  state.widthsLeft--;
  state.width = load<u8>(state.widths++);
  state.packed = state.next;
  state.used = 0;
  // Some writers leave out the padding of the last miniblock.
  const rest = u32(state.end - state.next);
  if (state.width > 64 || (min(state.left, state.miniblockSize) * state.width + 7) >> 3 > rest) return false;
  state.next += min((state.miniblockSize >> 3) * state.width, rest);
  return true;
}

function decode<T>(state: Delta, count: u32, out: usize): bool {
  if (count > state.left) return false;
  if (count > 0 && !state.started) {
    state.started = true;
    store<T>(out, state.last);
    out += sizeof<T>();
    state.left--;
    count--;
  }
  while (count > 0) {
    if (state.used === state.miniblockSize && !nextMiniblock(state)) return false;
    const run = min(count, state.miniblockSize - state.used);
    const width = state.width;
    const packed = state.packed;
    const least = state.least;
    const mask = width === 64 ? u64.MAX_VALUE : (u64(1) << width) - 1;
    let last = state.last;
    let bit = state.used * width;
    for (const end = out + run * sizeof<T>(); out < end; out += sizeof<T>()) {
      let word = load<u64>(packed + (bit >> 3)) >> (bit & 7);
      if (width > 57) word |= (load<u64>(packed + (bit >> 3), 8) << 1) << (63 - (bit & 7));
      last += least + (word & mask);
      store<T>(out, last);
      bit += width;
    }
    state.last = last;
    state.used += run;
    state.left -= run;
    count -= run;
  }
  return true;
}

/** Decodes the next values, of 4 or 8 bytes each. False if there are not that many. */
export function decodeDelta(address: usize, count: u32, width: u32, out: usize): bool {
  const state = changetype<Delta>(address);
  return width === 4 ? decode<u32>(state, count, out) : decode<u64>(state, count, out);
}

/** Passes over all the values of a state that was just started. Returns the address after them, or 0. */
export function skipDelta(address: usize): usize {
  const state = changetype<Delta>(address);
  if (state.left > 0) state.left--;
  for (; state.left > 0; state.left -= min(state.left, state.miniblockSize)) if (!nextMiniblock(state)) return 0;
  return state.next;
}

/** Writes the offsets of values of these lengths, and returns their total: -1 if one is negative or it is 2 GiB. */
export function offsetsOfLengths(lengths: usize, moreLengths: usize, count: u32, offsets: usize): i32 {
  let total: u64 = 0;
  store<u32>(offsets, 0);
  for (let row: u32 = 0; row < count; row++) {
    total += u64(at32(lengths, row)) + (moreLengths === 0 ? 0 : u64(at32(moreLengths, row)));
    store<u32>(offsets + (row << 2), u32(total), 4);
  }
  return total >> 31 ? -1 : i32(total);
}

/**
 * Joins each value's suffix to the start of the value before. Returns the bytes of suffixes consumed, or -1 if a
 * prefix is longer than that value or the suffixes run out.
 */
export function joinPrefixes(
  previous: usize,
  previousLength: u32,
  prefixLengths: usize,
  suffixes: usize,
  size: u32,
  offsets: usize,
  count: u32,
  out: usize,
): i32 {
  let read: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const target = out + at32(offsets, row);
    const length = at32(offsets, row + 1) - at32(offsets, row);
    const prefix = at32(prefixLengths, row);
    if (prefix > previousLength || length - prefix > size - read) return -1;
    inline.always(copyWide(target, previous, prefix));
    inline.always(copyWide(target + prefix, suffixes + read, length - prefix));
    read += length - prefix;
    previous = target;
    previousLength = length;
  }
  return read;
}
