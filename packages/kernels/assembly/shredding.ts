// Makes Parquet's repetition and definition levels, a byte each. While rows are shredded, each level also has the row
// that it has reached in the current vector, as int32, or -1 if its path ended higher up.
import { at32, isValid } from "./shared";

/** Adds one to the definition of each level whose row is there and valid. */
export function enterOptional(
  definitions: usize,
  rows: usize,
  count: u32,
  valid: usize,
  outDefinitions: usize,
  outRows: usize,
): void {
  for (let at: u32 = 0; !valid && at < count; at += 8) {
    const first = v128.load(rows + (at << 2));
    const second = v128.load(rows + (at << 2), 16);
    const halves = i16x8.narrow_i32x4_s(first, second);
    const areThere = i8x16.gt_s(i8x16.narrow_i16x8_s(halves, halves), i8x16.splat(-1));
    v128.store64_lane(outDefinitions + at, i8x16.sub(v128.load64_zero(definitions + at), areThere), 0);
    v128.store(outRows + (at << 2), first);
    v128.store(outRows + (at << 2), second, 16);
  }
  for (let at: u32 = 0; valid && at < count; at++) {
    const row = i32(at32(rows, at));
    const present = row >= 0 && load<u8>(valid + row) !== 0;
    store<u8>(outDefinitions + at, load<u8>(definitions + at) + u8(present));
    store<i32>(outRows + (at << 2), select<i32>(row, -1, present));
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
  let written: u32 = 0;
  for (let at: u32 = 0; at < count; at++) {
    const row = i32(at32(rows, at));
    const first = row < 0 ? 0 : at32(offsets, row);
    const length = row < 0 ? 0 : at32(offsets, row + 1) - first;
    const definition = 0x01010101 * (u32(load<u8>(definitions + at)) + u32(length > 0));
    let elements = i32x4.add(i32x4.splat(length > 0 ? first : -1), i32x4(0, 1, 2, 3));
    const end = written + max(length, 1);
    for (let to = written; to < end; to += 4) {
      store<u32>(outRepetitions + to, 0x01010101 * depth);
      store<u32>(outDefinitions + to, definition);
      v128.store(outRows + (to << 2), elements);
      elements = i32x4.add(elements, i32x4.splat(4));
    }
    store<u8>(outRepetitions + written, load<u8>(repetitions + at));
    written = end;
  }
  return written;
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

/** The definitions in a column of lists of scalars, after 0 for a missing list and 1 for an empty one. */
const MISSING_ELEMENT: u8 = 2;
const ELEMENT: u8 = 3;

/** Writes the levels of such a column in one go, and returns their number. There must be room for every row and element. */
export function levelsOfLists(
  offsets: usize,
  valid: usize,
  count: u32,
  validElements: usize,
  repetitions: usize,
  definitions: usize,
): u32 {
  const most = count + at32(offsets, count);
  memory.fill(repetitions, 1, most);
  if (!validElements) memory.fill(definitions, ELEMENT, most);
  const least = i8x16.splat(MISSING_ELEMENT);
  let emptyLists: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const start = at32(offsets, row);
    const end = at32(offsets, row + 1);
    const shifted = definitions + emptyLists;
    for (let at = start; validElements && at < end; at += 16)
      v128.store(shifted + at, i8x16.add(v128.load(validElements + at), least));
    store<u8>(repetitions + emptyLists + start, 0);
    // Lists are empty in no order that a branch could foresee, so the others write past the end.
    store<u8>(select<usize>(shifted + start, definitions + most, start === end), inline.always(isValid(valid, row)));
    emptyLists += u32(start === end);
  }
  return at32(offsets, count) + emptyLists;
}
