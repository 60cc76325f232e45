// The sum of each group's integers, in 128 bits: the low word, and then the high one with the sign.
import { at32, I32, I64, U32 } from "./shared";
import { BLOCK_ROWS, listStates, STATES } from "./shared-states";

const STATE_BYTES: u32 = 16;

function addWide(state: usize, low: u64, high: i64): void {
  const sum = load<u64>(state) + low;
  store<u64>(state, sum);
  store<i64>(state, load<i64>(state, 8) + high + i64(sum < low), 8);
}

function addAs<T>(values: usize, valid: usize, groups: usize, count: u32, states: usize): void {
  for (let start: u32 = 0; start < count; start += BLOCK_ROWS) {
    const end = listStates(groups, valid, start, min(count, start + BLOCK_ROWS), states, 4);
    for (let at = STATES; at < end; at += 4, values += sizeof<T>()) {
      const value = i64(load<T>(values));
      inline.always(addWide(load<usize>(at), value, isSigned<T>() ? value >> 63 : 0));
    }
  }
}

export function addIntegers(values: usize, storage: u32, valid: usize, groups: usize, count: u32, states: usize): void {
  if (storage === I32) addAs<i32>(values, valid, groups, count, states);
  else if (storage === U32) addAs<u32>(values, valid, groups, count, states);
  else if (storage === I64) addAs<i64>(values, valid, groups, count, states);
  else addAs<u64>(values, valid, groups, count, states);
}

/** Adds the partial states of groups `first` up to `first + groupCount`. */
export function mergeIntegers(
  partial: usize,
  groups: usize,
  count: u32,
  first: u32,
  groupCount: u32,
  states: usize,
): void {
  for (let row: u32 = 0; row < count; row++, partial += STATE_BYTES) {
    const group = at32(groups, row) - first;
    if (group < groupCount) addWide(states + group * STATE_BYTES, load<u64>(partial), load<i64>(partial, 8));
  }
}

/** Writes each sum modulo 2^64, and also as an f64. */
export function finishIntegers(states: usize, count: u32, wrapped: usize, rounded: usize): void {
  for (let group: u32 = 0; group < count; group++, states += STATE_BYTES) {
    const low = load<i64>(states);
    store<i64>(wrapped + (group << 3), low);
    store<f64>(rounded + (group << 3), f64(load<i64>(states, 8) - (low >> 63)) * 18446744073709551616.0 + f64(low));
  }
}
