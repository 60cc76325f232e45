// The hash of the saved format: murmur3_x86_32 with seed 0, plus a constant.
import { at32, isValid, loadPrefix } from "./shared";

const OFFSET: u32 = 0x9e3779b9;
const MISSING: u32 = OFFSET - 1;

function scramble(word: u32): u32 {
  return rotl<u32>(word * 0xcc9e2d51, 15) * 0x1b873593;
}

function murmur(bytes: usize, length: u32): u32 {
  let hash: u32 = 0;
  const whole = length & ~3;
  for (let at: u32 = 0; at < whole; at += 4)
    hash = rotl<u32>(hash ^ scramble(load<u32>(bytes + at)), 13) * 5 + 0xe6546b64;
  hash ^= scramble(u32(loadPrefix(bytes + whole, length & 3))) ^ length;
  hash = (hash ^ (hash >> 16)) * 0x85ebca6b;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35;
  return (hash ^ (hash >> 16)) + OFFSET;
}

/** Hashes records of `width` bytes each. */
export function hashRecords(records: usize, width: u32, valid: usize, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    store<u32>(out + (row << 2), isValid(valid, row) ? inline.always(murmur(records + row * width, width)) : MISSING);
  }
}

export function hashByteArrays(offsets: usize, bytes: usize, valid: usize, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const start = at32(offsets, row);
    store<u32>(out + (row << 2), isValid(valid, row) ? murmur(bytes + start, at32(offsets, row + 1) - start) : MISSING);
  }
}
