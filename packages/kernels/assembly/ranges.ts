// The least and greatest value of each group. Values become words that compare as unsigned integers, in which -0 is
// below 0 and NaN is above all. A state is two words that only ever grow: the complement of the least word, and the
// greatest word. Any value sets a bit in one of them, so zeros are the empty state.
import { at32, F32, F64, I32, I64, rangeWord, TOP_BIT, U32, U64 } from "./shared";
import { BLOCK_ROWS, listStates, STATES } from "./shared-states";

const STATE_BYTES: u32 = 16;

function raise(cell: usize, word: u64): void {
  store<u64>(cell, max(load<u64>(cell), word));
}

function addAs<T>(values: usize, valid: usize, groups: usize, count: u32, states: usize): void {
  for (let start: u32 = 0; start < count; start += BLOCK_ROWS) {
    const end = listStates(groups, valid, start, min(count, start + BLOCK_ROWS), states, 4);
    for (let at = STATES; at < end; at += 4, values += sizeof<T>()) {
      const word = inline.always(rangeWord<T>(load<T>(values)));
      const state = load<usize>(at);
      inline.always(raise(state, ~word));
      inline.always(raise(state + 8, word));
    }
  }
}

export function addRanges(values: usize, storage: u32, valid: usize, groups: usize, count: u32, states: usize): void {
  if (storage === I32) addAs<i32>(values, valid, groups, count, states);
  else if (storage === U32) addAs<u32>(values, valid, groups, count, states);
  else if (storage === F32) addAs<f32>(values, valid, groups, count, states);
  else if (storage === I64) addAs<i64>(values, valid, groups, count, states);
  else if (storage === U64) addAs<u64>(values, valid, groups, count, states);
  else addAs<f64>(values, valid, groups, count, states);
}

/** Adds the partial states of groups `first` up to `first + groupCount`. */
export function mergeRanges(
  partial: usize,
  groups: usize,
  count: u32,
  first: u32,
  groupCount: u32,
  states: usize,
): void {
  for (let row: u32 = 0; row < count; row++, partial += STATE_BYTES) {
    const group = at32(groups, row) - first;
    if (group >= groupCount) continue;
    for (let at: u32 = 0; at < STATE_BYTES; at += 8) raise(states + group * STATE_BYTES + at, load<u64>(partial + at));
  }
}

/** Writes the least or greatest value of each state, or 0 for an empty one, and a byte that says whether it had any. */
export function finishRanges(states: usize, count: u32, greatest: bool, storage: u32, out: usize, valid: usize): void {
  for (let group: u32 = 0; group < count; group++, states += STATE_BYTES) {
    const isSeen = (load<u64>(states) | load<u64>(states, 8)) !== 0;
    let bits = greatest ? load<u64>(states, 8) : ~load<u64>(states);
    if (storage === F32 || storage === F64) bits ^= (i64(~bits) >> 63) | TOP_BIT;
    else if (storage === I32 || storage === I64) bits ^= TOP_BIT;
    if (!isSeen) bits = 0;
    store<u8>(valid + group, u8(isSeen));
    if (storage === F32) store<f32>(out + (group << 2), f32(reinterpret<f64>(bits)));
    else if (storage < F32) store<u32>(out + (group << 2), u32(bits));
    else store<u64>(out + (group << 3), bits);
  }
}
