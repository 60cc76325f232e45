// Functions from text to text, for expressions: see shared-text.ts. A result must have room for all that is written.
// Where its size is hard to bound, a `result` of 0 asks only for that size. Numbers are int64, with masks.
import { equalBytes, isValid } from "./shared";
import {
  bytesOf,
  candidates,
  charactersIn,
  continues,
  endOf,
  endRow,
  isPresent,
  put,
  search,
  skipCharacters,
  startOf,
  TEXT_BYTES,
  writeCharacter,
} from "./shared-text";

/** Beyond any string's length, and far from overflow. */
const FAR: i64 = 1 << 40;

function numberAt(values: usize, mask: u32, row: u32): i64 {
  return max(-FAR, min(FAR, load<i64>(values + ((row & mask) << 3))));
}

/** Flips the case of the 26 letters from `firstLetter` on. False if there is a byte that is not ASCII. */
export function changeAsciiCase(bytes: usize, size: u32, firstLetter: u32, out: usize): bool {
  const first = i8x16.splat(i8(firstLetter));
  for (let at: u32 = 0; at < size; at += 16) {
    const lanes = v128.load(bytes + at);
    const others = i8x16.bitmask(lanes);
    if (others !== 0 && at + ctz(others) < size) return false;
    const isLetter = i8x16.lt_u(i8x16.sub(lanes, first), i8x16.splat(26));
    v128.store(out + at, v128.xor(lanes, v128.and(isLetter, i8x16.splat(32))));
  }
  return true;
}

/** `parts` are several operands, one after another. Missing ones add nothing. */
export function joinTexts(parts: usize, partCount: u32, count: u32, result: usize): void {
  let out = bytesOf(result);
  for (let row: u32 = 0; row < count; row++) {
    for (let part = parts; part < parts + partCount * TEXT_BYTES; part += TEXT_BYTES)
      if (isPresent(part, row)) out = put(out, startOf(part, row), endOf(part, row));
    endRow(result, row, out);
  }
}

/**
 * SQL's substring, if `side` is 0: positions start at 1, a negative one counts from the end, and a negative length goes
 * backwards. Otherwise the left or right so many characters, or all but so many if the length is negative.
 */
export function sliceTexts(
  text: usize,
  side: i32,
  positions: usize,
  positionMask: u32,
  lengths: usize,
  lengthMask: u32,
  count: u32,
  result: usize,
): void {
  let out = bytesOf(result);
  for (let row: u32 = 0; row < count; row++) {
    const start = startOf(text, row);
    const end = endOf(text, row);
    const characters = i64(charactersIn(start, end));
    let length = lengths ? numberAt(lengths, lengthMask, row) : 2 * FAR;
    let anchor: i64 = 0;
    if (side === 0) {
      const position = numberAt(positions, positionMask, row);
      anchor = position < 0 ? characters + position : position - 1;
    } else {
      if (length < 0) length = max<i64>(0, characters + length);
      if (side > 0) anchor = characters - length;
    }
    const first = max<i64>(0, min(characters, min(anchor, anchor + length)));
    const taken = max<i64>(0, min(characters, max(anchor, anchor + length))) - first;
    const isAscii = characters === i64(end - start);
    const from = isAscii ? start + usize(first) : skipCharacters(start, end, first);
    out = put(out, from, isAscii ? from + usize(taken) : skipCharacters(from, end, taken));
    endRow(result, row, out);
  }
}

function isAmong(start: usize, end: usize, characters: usize, row: u32): bool {
  const last = endOf(characters, row);
  return search(startOf(characters, row), last, start, u32(end - start)) < last;
}

/** Drops the unwanted characters from the start if bit 1 of `sides` is set, and from the end if bit 2 is. */
export function trimTexts(text: usize, unwanted: usize, sides: u32, count: u32, result: usize): void {
  let out = bytesOf(result);
  for (let row: u32 = 0; row < count; row++) {
    let start = startOf(text, row);
    let end = endOf(text, row);
    while (sides & 1 && start < end && isAmong(start, skipCharacters(start, end, 1), unwanted, row))
      start = skipCharacters(start, end, 1);
    while (sides & 2 && end > start) {
      let last = end - 1;
      while (last > start && continues(last)) last--;
      if (!isAmong(last, end, unwanted, row)) break;
      end = last;
    }
    out = put(out, start, end);
    endRow(result, row, out);
  }
}

export function replaceTexts(text: usize, old: usize, replacement: usize, count: u32, result: usize): f64 {
  let out = bytesOf(result);
  let total: i64 = 0;
  for (let row: u32 = 0; row < count; row++) {
    let start = inline.always(startOf(text, row));
    const end = inline.always(endOf(text, row));
    const sought = inline.always(startOf(old, row));
    const size = u32(inline.always(endOf(old, row)) - sought);
    total += i64(end - start);
    while (size > 0) {
      const found = inline.always(search(start, end, sought, size));
      if (found === end) break;
      const from = inline.always(startOf(replacement, row));
      const to = inline.always(endOf(replacement, row));
      total += i64(to - from) - i64(size);
      if (result) out = inline.always(put(inline.always(put(out, start, found)), from, to));
      start = found + size;
    }
    if (!result) continue;
    out = inline.always(put(out, start, end));
    endRow(result, row, out);
  }
  return f64(total);
}

/**
 * As `replaceTexts`, for constants of which the first is not empty. It searches all the rows' bytes in one go, so a row
 * without a match costs only its offset.
 */
export function replaceConstant(text: usize, old: usize, replacement: usize, count: u32, result: usize): void {
  const sought = startOf(old, 0);
  const size = u32(endOf(old, 0) - sought);
  const from = startOf(replacement, 0);
  const to = endOf(replacement, 0);
  const first = v128.load8_splat(sought);
  const last = v128.load8_splat(sought + size - 1);
  const bytes = load<usize>(text, 4);
  let ends = load<usize>(text) + 4;
  const endsEnd = ends + (count << 2);
  const toResult = load<usize>(result) - load<usize>(text);
  const end = bytes + load<u32>(endsEnd - 4);
  let copied = bytes + load<u32>(ends - 4);
  let out = bytesOf(result);
  /** What to add to an offset of the text, after the matches so far. */
  let shift = u32(bytes - copied);
  for (let start = copied; start + size <= end; start += 64) {
    let places: u64 = inline.always(candidates(start, size, first, last));
    places |= inline.always(candidates(start + 16, size, first, last)) << 16;
    places |= inline.always(candidates(start + 32, size, first, last)) << 32;
    places |= inline.always(candidates(start + 48, size, first, last)) << 48;
    for (; places !== 0; places &= places - 1) {
      const at = start + usize(ctz(places));
      if (at < copied || at + size > end) continue;
      for (; bytes + load<u32>(ends) <= at; ends += 4) store<u32>(ends + toResult, load<u32>(ends) + shift);
      if (at + size > bytes + load<u32>(ends) || !inline.always(equalBytes(at, sought, size))) continue;
      out = inline.always(put(inline.always(put(out, copied, at)), from, to));
      copied = at + size;
      shift += u32(to - from) - size;
    }
  }
  put(out, copied, end);
  for (; ends < endsEnd; ends += 4) store<u32>(ends + toResult, load<u32>(ends) + shift);
}

/** Where the piece from `start` ends. An empty separator stands between all characters. */
function pieceEnd(start: usize, end: usize, separator: usize, size: u32): usize {
  return size > 0 ? search(start, end, separator, size) : skipCharacters(start, end, 1);
}

/** The result has a row for each piece, and `lists` gets the offsets of each text's pieces. Returns their number. */
export function splitTexts(text: usize, separators: usize, count: u32, lists: usize, result: usize): u32 {
  let out = bytesOf(result);
  let pieces: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const end = endOf(text, row);
    const separator = startOf(separators, row);
    const size = u32(endOf(separators, row) - separator);
    for (let start = startOf(text, row); isPresent(text, row); ) {
      const stop = isPresent(separators, row) ? pieceEnd(start, end, separator, size) : end;
      out = put(out, start, stop);
      endRow(result, pieces++, out);
      if (stop === end) break;
      start = stop + size;
    }
    store<u32>(lists + (row << 2), pieces, 4);
  }
  return pieces;
}

/** One piece of each text, counted from 1 or from the end if negative. It is empty if there is none. */
export function splitParts(text: usize, separators: usize, numbers: usize, mask: u32, count: u32, result: usize): void {
  let out = bytesOf(result);
  for (let row: u32 = 0; row < count; row++) {
    let start = startOf(text, row);
    const end = endOf(text, row);
    const separator = startOf(separators, row);
    const size = u32(endOf(separators, row) - separator);
    let wanted = numberAt(numbers, mask, row);
    if (wanted < 0) {
      wanted += 2;
      for (let at = pieceEnd(start, end, separator, size); at < end; wanted++)
        at = pieceEnd(at + size, end, separator, size);
    }
    for (; wanted > 0; wanted--) {
      const stop = pieceEnd(start, end, separator, size);
      if (wanted === 1) out = put(out, start, stop);
      if (stop === end) break;
      start = stop + size;
    }
    endRow(result, row, out);
  }
}

/** Cuts or pads each text to a number of characters. With no padding to use, it is left short. */
export function padTexts(
  text: usize,
  lengths: usize,
  mask: u32,
  padding: usize,
  isLeft: bool,
  valid: usize,
  count: u32,
  result: usize,
): f64 {
  let out = bytesOf(result);
  let total: f64 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const length = isValid(valid, row) ? numberAt(lengths, mask, row) : 0;
    const start = startOf(text, row);
    const end = skipCharacters(start, endOf(text, row), length);
    const pad = startOf(padding, row);
    const padEnd = endOf(padding, row);
    const each = i64(charactersIn(pad, padEnd));
    const lacking = each > 0 ? max<i64>(0, length - i64(charactersIn(start, end))) : 0;
    const copies = lacking > 0 ? lacking / each : 0;
    const restEnd = skipCharacters(pad, padEnd, lacking - copies * each);
    total += f64(end - start) + f64(copies) * f64(padEnd - pad) + f64(restEnd - pad);
    if (!result) continue;
    if (!isLeft) out = put(out, start, end);
    for (let copy: i64 = 0; copy < copies; copy++) out = put(out, pad, padEnd);
    out = put(out, pad, restEnd);
    if (isLeft) out = put(out, start, end);
    endRow(result, row, out);
  }
  return total;
}

/** A number that is not a Unicode character's is a fault. */
export function encodeCharacters(points: usize, count: u32, result: usize, faults: usize): u32 {
  let out = bytesOf(result);
  let faulty: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const point = load<u64>(points + (row << 3));
    if (point > 0x10ffff || point - 0xd800 < 0x800) store<u32>(faults + (faulty++ << 2), row);
    else out = inline.always(writeCharacter(out, u32(point)));
    endRow(result, row, out);
  }
  return faulty;
}
