// The packed form of sums, which is part of the saved format. A record is its count in ULEB128 and then, unless that is 0,
// each sum: a byte that holds 8 * (width - 1) + the number of bins, the bins' numbers, and their totals in `width`
// bytes each. It is always shorter than the record, and no write reaches a total that is still to be read.
import { at32 } from "./shared";
import { addToBin, BINS, SQUARES_OFFSET, SUM_BYTES, SUM_OFFSET } from "./shared-sums";

function packSum(sum: usize, out: usize): usize {
  const bins = load<u64>(sum);
  const used = u32(71 - clz(bins)) >> 3;
  let magnitudes: u64 = 0;
  for (let slot: u32 = 0; slot < used; slot++) {
    const total = load<i64>(sum + (slot << 3), 8);
    magnitudes |= total ^ (total >> 63);
  }
  const width = u32(72 - clz(magnitudes)) >> 3;
  store<u8>(out, ((width - 1) << 3) | used);
  store<u64>(out + 1, bins);
  out += 1 + used;
  for (let slot: u32 = 0; slot < used; slot++, out += width) store<i64>(out, load<i64>(sum + (slot << 3), 8));
  return out;
}

/** Packs states of `records` records each, in place, and writes where each starts and the last ends. */
export function packSums(states: usize, count: u32, records: u32, withSquares: bool, offsets: usize): void {
  let record = states;
  let out = states;
  store<u32>(offsets, 0);
  for (let group: u32 = 0; group < count; group++) {
    for (let left = records; left > 0; left--, record += 8 + (SUM_BYTES << u32(withSquares))) {
      let rows = load<u64>(record);
      for (; rows >= 128; rows >>= 7) store<u8>(out++, u32(rows) | 128);
      store<u8>(out++, u32(rows));
      if (rows === 0) continue;
      out = packSum(record + SUM_OFFSET, out);
      if (withSquares) out = packSum(record + SQUARES_OFFSET, out);
    }
    store<u32>(offsets + (group << 2), out - states, 4);
  }
}

/** Returns the address after the packed sum. */
function mergeSum(sum: usize, packed: usize): usize {
  const used = min<u32>(load<u8>(packed) & 7, BINS);
  const width = ((u32(load<u8>(packed)) >> 3) & 7) + 1;
  const unused = i64(64 - 8 * width);
  let total = packed + 1 + used;
  for (let slot: u32 = 0; slot < used; slot++, total += width)
    inline.always(addToBin(sum, load<u8>(packed + slot, 1), (load<i64>(total) << unused) >> unused));
  return total;
}

/** Adds the packed states of groups `first` up to `first + groupCount`. Returns 0 if one is malformed. */
export function mergePackedSums(
  offsets: usize,
  bytes: usize,
  groups: usize,
  count: u32,
  first: u32,
  groupCount: u32,
  states: usize,
  records: u32,
  withSquares: bool,
): bool {
  const recordBytes = 8 + (SUM_BYTES << u32(withSquares));
  for (let row: u32 = 0; row < count; row++) {
    const group = at32(groups, row) - first;
    if (group >= groupCount) continue;
    const end = bytes + at32(offsets, row + 1);
    let packed = bytes + at32(offsets, row);
    let record = states + group * records * recordBytes;
    for (let left = records; left > 0; left--, record += recordBytes) {
      let rows: u64 = 0;
      for (let shift: u64 = 0, byte: u64 = 128; byte >= 128; shift += 7) {
        if (packed >= end) return false;
        byte = load<u8>(packed++);
        rows |= (byte & 127) << shift;
      }
      if (rows === 0) continue;
      store<u64>(record, load<u64>(record) + rows);
      packed = mergeSum(record + SUM_OFFSET, packed);
      if (withSquares && packed >= end) return false;
      if (withSquares) packed = mergeSum(record + SQUARES_OFFSET, packed);
    }
    if (packed !== end) return false;
  }
  return true;
}
