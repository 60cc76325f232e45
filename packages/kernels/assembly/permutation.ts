// A seeded bijection on 0..total-1, computed for each row by itself: a Feistel network over the next power of two,
// applied again until the result is in range. Shuffled orders and splits depend on every constant here.
import { wideSequence } from "./gather";

const ROUNDS: u32 = 8;
const BLOCK: u32 = 512;
/** Where each position lies that is not yet in range, and its two halves. */
const PENDING = memory.data(4 * BLOCK, 4);
const LOWS = memory.data(8 * BLOCK, 8);
const HIGHS = memory.data(8 * BLOCK, 8);

function mix(word: u64): u64 {
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

const keyOf = (seed: f64, purpose: u32): u64 => mix(mix(u64(i64(seed)) + 0x9e3779b97f4a7c15) + purpose);

/** A row's rounds each wait for the one before, so one round is done for all the rows of a block at a time. */
function addMixed(targets: usize, sources: usize, count: u32, roundKey: u64, mask: u64): void {
  for (const end = targets + (count << 3); targets < end; targets += 8, sources += 8)
    store<u64>(targets, (load<u64>(targets) + inline.always(mix(roundKey ^ load<u64>(sources)))) & mask);
}

/** Enciphers up to a block of u64 positions, and again those that are then not below `size`. */
function walkIntoRange(positions: usize, count: u32, key: u64, size: u64): void {
  const bits = max<u64>(64 - clz(size - 1), 6);
  const lowBits = bits >> 1;
  const lowMask = (u64(1) << lowBits) - 1;
  const highMask = (u64(1) << (bits - lowBits)) - 1;
  for (let row: u32 = 0; row < count; row++) store<usize>(row << 2, positions + (row << 3), PENDING);
  while (count > 0) {
    for (let at: u32 = 0; at < count; at++) {
      const position = load<u64>(load<usize>(at << 2, PENDING));
      store<u64>(at << 3, position & lowMask, LOWS);
      store<u64>(at << 3, position >> lowBits, HIGHS);
    }
    for (let round: u64 = 0; round < ROUNDS; round += 2) {
      addMixed(HIGHS, LOWS, count, key ^ (round << 56), highMask);
      addMixed(LOWS, HIGHS, count, key ^ ((round + 1) << 56), lowMask);
    }
    let pending: u32 = 0;
    for (let at: u32 = 0; at < count; at++) {
      const cell = load<usize>(at << 2, PENDING);
      const position = (load<u64>(at << 3, HIGHS) << lowBits) | load<u64>(at << 3, LOWS);
      store<u64>(cell, position);
      store<usize>(pending << 2, cell, PENDING);
      pending += u32(position >= size);
    }
    count = pending;
  }
}

/** Writes, as float64, where rows `first`, `first + 1` and so on go. Each purpose gives an unrelated order. */
export function permutePositions(seed: f64, purpose: u32, total: f64, first: f64, count: u32, out: usize): void {
  const key = keyOf(seed, purpose);
  wideSequence(first, count, out);
  for (let row: u32 = 0; row < count; row += BLOCK)
    walkIntoRange(out + (row << 3), min(count - row, BLOCK), key, u64(total));
  for (const end = out + (count << 3); out < end; out += 8) store<f64>(out, f64(load<i64>(out)));
}

/** Turns hashes into seeded fractions from 0 up to 1, as float64. */
export function seededFractions(seed: f64, purpose: u32, hashes: usize, count: u32, out: usize): void {
  const key = keyOf(seed, purpose);
  for (let row: u32 = 0; row < count; row++)
    store<f64>(out + (row << 3), f64(mix(key ^ load<u32>(hashes + (row << 2))) >> 11) / 9007199254740992);
}
