// The hash by which keys are found in memory. Unlike that of murmur.ts, it is never saved.
import { loadPrefix } from "./shared";

/** A bijection. */
export function mix64(key: u64): u64 {
  key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15;
  return (key ^ (key >> 29)) * 0xbf58476d1ce4e5b9;
}

/** A bijection among the byte arrays of one length, up to 8. */
export function mixBytes(key: usize, length: u32): u64 {
  let state: u64 = length;
  for (; length > 8; length -= 8, key += 8) state = rotl<u64>((state ^ load<u64>(key)) * 0x9fb21c651e98df25, 29);
  return inline.always(mix64(state * 0x2545f4914f6cdd1d + inline.always(loadPrefix(key, length))));
}

/** A key as a direct index takes it. A float whose bits are not those of a whole number gives one that is in no range. */
export function wholeAt<T>(key: usize): i64 {
  if (!isFloat<T>()) return i64(load<T>(key));
  const whole = i64(load<f64>(key));
  return select<i64>(whole, i64.MIN_VALUE, reinterpret<i64>(f64(whole)) === load<i64>(key));
}
