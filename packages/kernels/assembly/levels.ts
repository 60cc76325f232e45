// Finds the shape of nested rows from Parquet's repetition and definition levels, which are read as int32.
import { at32 } from "./shared";

export function countLevelsFrom(levels: usize, count: u32, least: i32): u32 {
  let lanes = i32x4.splat(0);
  let at: u32 = 0;
  for (; at + 4 <= count; at += 4)
    lanes = i32x4.sub(lanes, i32x4.ge_s(v128.load(levels + (at << 2)), i32x4.splat(least)));
  let found =
    i32x4.extract_lane(lanes, 0) +
    i32x4.extract_lane(lanes, 1) +
    i32x4.extract_lane(lanes, 2) +
    i32x4.extract_lane(lanes, 3);
  for (; at < count; at++) found += i32(i32(at32(levels, at)) >= least);
  return found;
}

/** The first or last level that starts a row, or -1. */
export function findRowStart(repetitions: usize, count: i32, last: bool): i32 {
  const step = last ? -1 : 1;
  for (let at = last ? count - 1 : 0; u32(at) < u32(count); at += step) if (at32(repetitions, at) === 0) return at;
  return -1;
}

/** The validity of a leaf's slots, which are the levels from `least` up. */
export function leafValidity(definitions: usize, count: u32, least: u32, present: u32, valid: usize): void {
  for (let at: u32 = 0; at < count; at++) {
    store<u8>(valid, u8(at32(definitions, at) === present));
    valid += usize(at32(definitions, at) >= least);
  }
}

/**
 * Finds the slots of a list or struct that is inside `depth` lists, with their validity and the offsets that a
 * list there would have. Returns their number.
 */
export function findContainers(
  repetitions: usize,
  definitions: usize,
  count: u32,
  depth: u32,
  least: u32,
  present: u32,
  valid: usize,
  offsets: usize,
): u32 {
  let slots: u32 = 0;
  let elements: u32 = 0;
  for (let at: u32 = 0; at < count; at++) {
    const repetition = at32(repetitions, at);
    const definition = at32(definitions, at);
    // Every level is written, and only one that has a slot moves on: lists end where no branch could foresee.
    store<u32>(offsets + (slots << 2), elements);
    store<u8>(valid + slots, u8(definition >= present));
    slots += u32(repetition <= depth) & u32(definition >= least);
    elements += u32(repetition <= depth + 1) & u32(definition > present);
  }
  store<u32>(offsets + (slots << 2), elements);
  return slots;
}

/**
 * As `findContainers`, for the only list above a leaf. `offsets` has the level at which each of its `slots`
 * starts, and then the number of levels. Returns whether each empty or missing list has one level, as it must.
 */
export function findLists(definitions: usize, slots: u32, present: u32, valid: usize, offsets: usize): bool {
  let withoutElement: u32 = 0;
  let stray: u32 = 0;
  for (const end = valid + slots; valid < end; valid++, offsets += 4) {
    const start = load<u32>(offsets);
    const definition = at32(definitions, start);
    const isEmpty = u32(definition <= present);
    store<u8>(valid, u8(definition >= present));
    store<u32>(offsets, start - withoutElement);
    withoutElement += isEmpty;
    stray |= (load<u32>(offsets, 4) - start - 1) & -isEmpty;
  }
  store<u32>(offsets, load<u32>(offsets) - withoutElement);
  return stray === 0;
}
