// A seeded bijection on 0..total-1, computed for each row by itself: a Feistel network over the next power of two,
// applied again until the result is in range. Shuffled orders and splits depend on every constant here.
const ROUNDS: u32 = 8;

function mix(word: u64): u64 {
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

const keyOf = (seed: f64, purpose: u32): u64 => mix(mix(u64(i64(seed)) + 0x9e3779b97f4a7c15) + purpose);

/** Writes, as float64, where rows `first`, `first + 1` and so on go. Each purpose gives an unrelated order. */
export function permutePositions(seed: f64, purpose: u32, total: f64, first: f64, count: u32, out: usize): void {
  const size = u64(total);
  const bits = max<u64>(64 - clz(size - 1), 6);
  const lowBits = bits >> 1;
  const lowMask = (u64(1) << lowBits) - 1;
  const highMask = (u64(1) << (bits - lowBits)) - 1;
  const key = keyOf(seed, purpose);
  for (let row: u32 = 0; row < count; row++) {
    let position = u64(first) + row;
    do {
      let low = position & lowMask;
      let high = position >> lowBits;
      for (let round: u64 = 0; round < ROUNDS; round += 2) {
        high = (high + inline.always(mix(key ^ (low | (round << 56))))) & highMask;
        low = (low + inline.always(mix(key ^ (high | ((round + 1) << 56))))) & lowMask;
      }
      position = (high << lowBits) | low;
    } while (position >= size);
    store<f64>(out + (row << 3), f64(position));
  }
}

/** Turns hashes into seeded fractions from 0 up to 1, as float64. */
export function seededFractions(seed: f64, purpose: u32, hashes: usize, count: u32, out: usize): void {
  const key = keyOf(seed, purpose);
  for (let row: u32 = 0; row < count; row++)
    store<f64>(out + (row << 3), f64(mix(key ^ load<u32>(hashes + (row << 2))) >> 11) / 9007199254740992);
}
