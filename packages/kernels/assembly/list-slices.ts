// The same part of each of some lists. A position that is negative counts from a list's end.
import { at32, isValid } from "./shared";

function positionIn(size: i32, position: i32): i32 {
  return max(0, min(size, position + (size & (position >> 31))));
}

/** Writes the slices' offsets, and returns their total length. Unless `width` is -1, each list that is there has that many. */
export function sliceOffsets(
  offsets: usize,
  valid: usize,
  count: u32,
  start: i32,
  end: i32,
  width: i32,
  out: usize,
): f64 {
  let total: u64 = 0;
  store<u32>(out, 0);
  for (let row: u32 = 0; row < count; row++) {
    const size = i32(at32(offsets, row + 1) - at32(offsets, row));
    const taken = max(0, inline.always(positionIn(size, end)) - inline.always(positionIn(size, start)));
    total += width < 0 ? taken : width & -i32(inline.always(isValid(valid, row)));
    store<u32>(out + (row << 2), u32(total), 4);
  }
  return f64(total);
}

/** Writes the position of each element of the slices, or `padding` where a list has none to give. */
export function slicePositions(
  offsets: usize,
  count: u32,
  start: i32,
  end: i32,
  sliced: usize,
  padsLeft: bool,
  padding: u32,
  out: usize,
): void {
  const firstLanes = i32x4(0, 1, 2, 3);
  for (let row: u32 = 0; row < count; row++) {
    const size = i32(at32(offsets, row + 1) - at32(offsets, row));
    const first = inline.always(positionIn(size, start));
    const taken = max(0, inline.always(positionIn(size, end)) - first);
    const length = i32(at32(sliced, row + 1) - at32(sliced, row));
    const origin = i32x4.splat(at32(offsets, row) + first);
    const to = out + (at32(sliced, row) << 2);
    for (let at = 0; at < length; at += 4) {
      const places = i32x4.add(firstLanes, i32x4.splat(padsLeft ? at + taken - length : at));
      const isTaken = i32x4.lt_u(places, i32x4.splat(taken));
      v128.store(to + (at << 2), v128.bitselect(i32x4.add(origin, places), i32x4.splat(padding), isTaken));
    }
  }
}
