// The form that a key table takes while its keys are whole numbers in a narrow range: an array with a slot for each
// number of the range, which holds the key's own number + 1, or 0. One more slot, always 0, stands for all other keys.
import { negativeRows } from "./gather";
import { at32, F64, I64, isValid } from "./shared";
import { wholeAt } from "./shared-keys";
import { markMissing } from "./validity";

const BLOCK: u32 = 1024;
const UNKNOWN = memory.data(BLOCK * 4 + 16, 16);
/** Within this, a range's ends are exact as f64. */
const FARTHEST: i64 = 1 << 52;

let index: usize = 0;
let slots: u32 = 0;
let first: i64 = 0;
let size: u32 = 0;

/** Chooses the index that the others act on. It has `keys` keys, and its first slot is that of `firstKey`. */
export function useDirectIndex(address: usize, bytes: u32, firstKey: f64, keys: u32): void {
  index = address;
  slots = (bytes >> 2) - 1;
  first = i64(firstKey);
  size = keys;
}

export function directIndexSize(): u32 {
  return size;
}

function startAs<T>(keys: usize, count: u32, bytes: u32): f64 {
  const room = i64(bytes >> 2) - 1;
  let least = FARTHEST;
  let most = -FARTHEST;
  for (const end = keys + count * sizeof<T>(); keys < end; keys += sizeof<T>()) {
    const key = inline.always(wholeAt<T>(keys));
    least = min(least, key);
    most = max(most, key);
    if (least < -FARTHEST || most > FARTHEST || most - least >= room) return NaN;
  }
  return f64(least - ((room - (most - least) - 1) >> 1));
}

/** The first key of an index of `bytes` that has these keys in its middle, or NaN if they do not fit one. */
export function directIndexStart(storage: u32, keys: usize, count: u32, bytes: u32): f64 {
  if (storage < I64) return startAs<i32>(keys, count, bytes);
  return storage === F64 ? startAs<f64>(keys, count, bytes) : startAs<i64>(keys, count, bytes);
}

function findAs<T>(keys: usize, count: u32, out: usize): void {
  const array = index;
  const start = first;
  const last = u64(slots);
  for (const end = out + (count << 2); out < end; out += 4, keys += sizeof<T>())
    store<u32>(out, load<u32>(array + (u32(min<u64>(inline.always(wholeAt<T>(keys)) - start, last)) << 2)) - 1);
}

function probeAs<T>(keys: usize, valid: usize, count: u32, capacity: u32, kept: usize, out: usize): u32 {
  for (let done: u32 = 0; done < count; done += BLOCK) {
    const taken = min(count - done, BLOCK);
    const numbers = out + (done << 2);
    findAs<T>(keys + done * sizeof<T>(), taken, numbers);
    const unknown = capacity > 0 ? negativeRows(numbers, taken, UNKNOWN) : 0;
    if (valid) markMissing(valid + done, taken, numbers);
    for (let next: u32 = 0; next < unknown; next++) {
      const row = done + at32(UNKNOWN, next);
      if (!inline.always(isValid(valid, row))) continue;
      const key = keys + row * sizeof<T>();
      const offset = u64(inline.always(wholeAt<T>(key)) - first);
      if (offset >= slots) return row;
      const slot = index + (u32(offset) << 2);
      if (load<u32>(slot) === 0) {
        if (size === capacity) return row;
        store<T>(kept + size * sizeof<T>(), load<T>(key));
        store<u32>(slot, ++size);
      }
      store<u32>(out + (row << 2), load<u32>(slot) - 1);
    }
  }
  return count;
}

/**
 * Writes the number of each key, or -1 if it is missing or unknown. Given a `capacity`, unknown keys are added, and listed
 * in `kept`. It then stops at one that is out of range or has no room. Returns the number of keys done.
 */
export function probeDirect(
  storage: u32,
  keys: usize,
  valid: usize,
  count: u32,
  capacity: u32,
  kept: usize,
  out: usize,
): u32 {
  if (storage < I64) return probeAs<i32>(keys, valid, count, capacity, kept, out);
  if (storage === F64) return probeAs<f64>(keys, valid, count, capacity, kept, out);
  return probeAs<i64>(keys, valid, count, capacity, kept, out);
}

function fillAs<T>(keys: usize): void {
  for (let number: u32 = 1; number <= size; number++, keys += sizeof<T>())
    store<u32>(index + (u32(inline.always(wholeAt<T>(keys)) - first) << 2), number);
}

/** Enters its keys, which are given by number, into an index that is all zeros. */
export function fillDirectIndex(storage: u32, keys: usize): void {
  if (storage < I64) fillAs<i32>(keys);
  else if (storage === F64) fillAs<f64>(keys);
  else fillAs<i64>(keys);
}

function listAs<T>(out: usize): void {
  for (let slot: u32 = 0; slot < slots; slot++) {
    const number = at32(index, slot);
    if (number > 0) store<T>(out + (number - 1) * sizeof<T>(), (first + slot) as T);
  }
}

/** The reverse of `fillDirectIndex`. */
export function listDirectKeys(storage: u32, out: usize): void {
  if (storage < I64) listAs<i32>(out);
  else if (storage === F64) listAs<f64>(out);
  else listAs<i64>(out);
}
