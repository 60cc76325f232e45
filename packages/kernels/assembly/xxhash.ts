// XXH64, the checksum of a Zstandard frame and of a block in scratch.

const PRIME_1: u64 = (u64(0x9e3779b1) << 32) | 0x85ebca87;
const PRIME_2: u64 = (u64(0xc2b2ae3d) << 32) | 0x27d4eb4f;
const PRIME_3: u64 = (u64(0x165667b1) << 32) | 0x9e3779f9;
const PRIME_4: u64 = (u64(0x85ebca77) << 32) | 0xc2b2ae63;
const PRIME_5: u64 = (u64(0x27d4eb2f) << 32) | 0x165667c5;

// The state, by offset: four sums, the bytes that do not yet fill a stripe of 32, and the length so far.
const PENDING: u32 = 32;
const LENGTH: u32 = 64;

function round(sum: u64, word: u64): u64 {
  return rotl<u64>(sum + word * PRIME_2, 31) * PRIME_1;
}

function merge(hash: u64, sum: u64): u64 {
  return (hash ^ round(0, sum)) * PRIME_1 + PRIME_4;
}

function addStripes(state: usize, bytes: usize, end: usize): void {
  let a = load<u64>(state);
  let b = load<u64>(state, 8);
  let c = load<u64>(state, 16);
  let d = load<u64>(state, 24);
  for (; bytes < end; bytes += 32) {
    a = inline.always(round(a, load<u64>(bytes)));
    b = inline.always(round(b, load<u64>(bytes, 8)));
    c = inline.always(round(c, load<u64>(bytes, 16)));
    d = inline.always(round(d, load<u64>(bytes, 24)));
  }
  store<u64>(state, a);
  store<u64>(state, b, 8);
  store<u64>(state, c, 16);
  store<u64>(state, d, 24);
}

export function xxhashStateBytes(): u32 {
  return LENGTH + 8;
}

/** With a seed of 0. */
export function xxhashStart(state: usize): void {
  store<u64>(state, PRIME_1 + PRIME_2);
  store<u64>(state, PRIME_2, 8);
  store<u64>(state, 0, 16);
  store<u64>(state, 0 - PRIME_1, 24);
  store<u64>(state, 0, LENGTH);
}

export function xxhashAdd(state: usize, bytes: usize, length: u32): void {
  const pending = load<u32>(state, LENGTH) & 31;
  store<u64>(state, load<u64>(state, LENGTH) + length, LENGTH);
  const first = min(length, 32 - pending);
  memory.copy(state + PENDING + pending, bytes, first);
  if (pending + first < 32) return;
  addStripes(state, state + PENDING, state + PENDING + 32);
  const rest = (length - first) & 31;
  addStripes(state, bytes + first, bytes + length - rest);
  memory.copy(state + PENDING, bytes + length - rest, rest);
}

/** The low half of the hash of all that was added. */
export function xxhashLow(state: usize): i32 {
  const length = load<u64>(state, LENGTH);
  let bytes = state + PENDING;
  const end = bytes + usize(length & 31);
  let hash = PRIME_5;
  if (length >= 32) {
    const a = load<u64>(state);
    const b = load<u64>(state, 8);
    const c = load<u64>(state, 16);
    const d = load<u64>(state, 24);
    hash = rotl<u64>(a, 1) + rotl<u64>(b, 7) + rotl<u64>(c, 12) + rotl<u64>(d, 18);
    hash = merge(merge(merge(merge(hash, a), b), c), d);
  }
  hash += length;
  for (; bytes + 8 <= end; bytes += 8) hash = rotl<u64>(hash ^ round(0, load<u64>(bytes)), 27) * PRIME_1 + PRIME_4;
  for (; bytes + 4 <= end; bytes += 4) hash = rotl<u64>(hash ^ (PRIME_1 * load<u32>(bytes)), 23) * PRIME_2 + PRIME_3;
  for (; bytes < end; bytes++) hash = rotl<u64>(hash ^ (PRIME_5 * load<u8>(bytes)), 11) * PRIME_1;
  hash = (hash ^ (hash >> 33)) * PRIME_2;
  hash = (hash ^ (hash >> 29)) * PRIME_3;
  return i32(hash ^ (hash >> 32));
}
