// Parquet's repetition and definition levels, as int32. While rows are shredded, each level also has the row that
// it has reached in the current vector, or -1 if its path ended higher up.
import { at32 } from "./shared";

export function enterOptional(
  definitions: usize,
  rows: usize,
  count: u32,
  valid: usize,
  outDefinitions: usize,
  outRows: usize,
): void {
  for (let at: usize = 0; !valid && at < count << 2; at += 16) {
    const four = v128.load(rows + at);
    v128.store(outDefinitions + at, i32x4.sub(v128.load(definitions + at), i32x4.gt_s(four, i32x4.splat(-1))));
    v128.store(outRows + at, four);
  }
  for (let at: usize = 0; valid && at < count << 2; at += 4) {
    const row = load<i32>(rows + at);
    const present = row >= 0 && load<u8>(valid + row) !== 0;
    store<i32>(outDefinitions + at, load<i32>(definitions + at) + i32(present));
    store<i32>(outRows + at, select<i32>(row, -1, present));
  }
}

/** Gives each element a level, and an empty or missing list one. Returns the number of levels. */
export function enterList(
  repetitions: usize,
  definitions: usize,
  rows: usize,
  count: u32,
  offsets: usize,
  depth: i32,
  outRepetitions: usize,
  outDefinitions: usize,
  outRows: usize,
): u32 {
  let written: usize = 0;
  for (let at: u32 = 0; at < count; at++) {
    const row = i32(at32(rows, at));
    const first = row < 0 ? 0 : at32(offsets, row);
    const length = row < 0 ? 0 : at32(offsets, row + 1) - first;
    const definition = i32x4.splat(at32(definitions, at) + u32(length > 0));
    let elements = i32x4.add(i32x4.splat(length > 0 ? first : -1), i32x4(0, 1, 2, 3));
    const end = written + (max(length, 1) << 2);
    for (let to = written; to < end; to += 16) {
      v128.store(outRepetitions + to, i32x4.splat(depth));
      v128.store(outDefinitions + to, definition);
      v128.store(outRows + to, elements);
      elements = i32x4.add(elements, i32x4.splat(4));
    }
    store<u32>(outRepetitions + written, at32(repetitions, at));
    written = end;
  }
  return u32(written >> 2);
}

/** Keeps the rows that are not -1, and returns their number. */
export function reachedRows(rows: usize, count: u32, out: usize): u32 {
  let kept: u32 = 0;
  for (let at: u32 = 0; at < count; at++) {
    store<u32>(out + (kept << 2), at32(rows, at));
    kept += ~at32(rows, at) >> 31;
  }
  return kept;
}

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
