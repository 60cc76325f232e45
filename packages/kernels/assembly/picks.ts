// Finds the row that a stable sort would put first or last in each group, without sorting.
import { at32, compareBytes, isValid } from "./shared";

/** A key is the addresses of its validity, its offsets and its values, then 1 to ascend or -1 to descend. */
const KEY_BYTES: u32 = 16;

/** Values with no offsets are words, as `orderWords` makes them. */
function compareByKey(key: usize, a: u32, b: u32): i32 {
  const valid = load<usize>(key);
  if (!isValid(valid, a) || !isValid(valid, b)) return i32(isValid(valid, b)) - i32(isValid(valid, a));
  const offsets = load<usize>(key, 4);
  const values = load<usize>(key, 8);
  if (offsets === 0) {
    const left = load<u64>(values + (a << 3));
    const right = load<u64>(values + (b << 3));
    return (i32(left > right) - i32(left < right)) * load<i32>(key, 12);
  }
  const aStart = at32(offsets, a);
  const bStart = at32(offsets, b);
  const aLength = at32(offsets, a + 1) - aStart;
  const order = inline.always(compareBytes(values + aStart, aLength, values + bStart, at32(offsets, b + 1) - bStart));
  return order * load<i32>(key, 12);
}

/** Writes each group's row to `picked`, which starts as all -1. */
export function pickRows(groups: usize, count: u32, keys: usize, keyCount: u32, isLast: bool, picked: usize): void {
  const keysEnd = keys + keyCount * KEY_BYTES;
  for (let row: u32 = 0; row < count; row++) {
    const cell = picked + (at32(groups, row) << 2);
    const earlier = load<i32>(cell);
    // A group's first row is compared with itself, so that nothing branches on it.
    const held = select<u32>(row, earlier, earlier < 0);
    let order = 0;
    for (let key = keys; key < keysEnd && order === 0; key += KEY_BYTES)
      order = inline.always(compareByKey(key, row, held));
    // A tie leaves the first with the earlier row, and gives the last to the later.
    store<u32>(cell, select<u32>(row, held, isLast ? order >= 0 : order < 0));
  }
}
