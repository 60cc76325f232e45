// Accumulators take rows in blocks. They first list the block's states, so that the loop that updates them has no
// other case to test for.
import { at32, isValid } from "./shared";

/** The states of a block must stay in the first-level cache. */
export const BLOCK_ROWS: u32 = 128;
/** For each row that counts: the row, and the address of its record. */
export const LISTED = memory.data(8 * BLOCK_ROWS + 16, 16);
const TOUCHED = memory.data(4);

/** For each row of a block: the address of its state. */
export const STATES = memory.data(4 * BLOCK_ROWS, 16);
/** The state of the rows that are missing or have no group. */
export const UNUSED_STATE = memory.data(16, 16);

/** Fills `STATES`, for states of `2^shift` bytes up to 16, and returns its end. */
export function listStates(groups: usize, valid: usize, start: u32, end: u32, states: usize, shift: i32): usize {
  const first = i32x4.splat(i32(states));
  const unused = i32x4.splat(i32(UNUSED_STATE));
  for (let row = start, at = STATES; row < end; row += 4, at += 16) {
    const four = v128.load(groups + (row << 2));
    let isLeftOut = i32x4.shr_s(four, 31);
    if (valid)
      isLeftOut = v128.or(isLeftOut, i32x4.eq(i32x4.extend_low_i16x8_u(v128.load8x8_u(valid + row)), i32x4.splat(0)));
    v128.store(at, v128.bitselect(unused, i32x4.add(first, i32x4.shl(four, shift)), isLeftOut));
  }
  return STATES + ((end - start) << 2);
}

function listEvery(groups: usize, start: u32, end: u32, states: usize, stateBytes: u32): bool {
  let rows = i32x4.add(i32x4.splat(start), i32x4(0, 1, 2, 3));
  let signs = i32x4.splat(0);
  for (let at = LISTED; start < end; start += 4, at += 32) {
    const four = v128.load(groups + (start << 2));
    const records = i32x4.add(i32x4.splat(i32(states)), i32x4.mul(four, i32x4.splat(stateBytes)));
    v128.store(at, v128.shuffle<u32>(rows, records, 0, 4, 1, 5));
    v128.store(at, v128.shuffle<u32>(rows, records, 2, 6, 3, 7), 16);
    rows = i32x4.add(rows, i32x4.splat(4));
    signs = v128.or(signs, four);
  }
  return i32x4.bitmask(signs) === 0;
}

/** WebAssembly cannot prefetch. Loading both ends of each record in the tightest of loops overlaps their cache misses. */
function touchListed(end: usize, recordBytes: u32): void {
  let touched: u32 = 0;
  for (let at = LISTED; at < end; at += 8) {
    const record = load<usize>(at, 4);
    touched |= load<u32>(record) | load<u32>(record + recordBytes - 4);
  }
  store<u32>(TOUCHED, touched);
}

/**
 * Lists the rows of a block that are valid and have a group, and returns the end of the list. A row's record is the
 * first of its group's state, or the one that `folds` numbers.
 */
export function listRecords(
  groups: usize,
  valid: usize,
  folds: usize,
  start: u32,
  end: u32,
  states: usize,
  stateBytes: u32,
  recordBytes: u32,
): usize {
  let listed = LISTED;
  if (!valid && !folds && listEvery(groups, start, end, states, stateBytes)) listed += (end - start) << 3;
  else {
    for (let row = start; row < end; row++) {
      const group = at32(groups, row);
      store<u32>(listed, row);
      store<u32>(listed, u32(states) + group * stateBytes + (folds ? at32(folds, row) * recordBytes : 0), 4);
      listed += (u32(inline.always(isValid(valid, row))) & (~group >> 31)) << 3;
    }
  }
  // Sorted rows pass through a few neighbouring states.
  const isNear = at32(groups, end - 1) - at32(groups, start) <= end - start;
  if (!isNear) touchListed(listed, recordBytes);
  return listed;
}
