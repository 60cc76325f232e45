// Splits delimited text into cells. A cell is two words: its offset in the text, and its length.
import { copyWide } from "./shared";

const LF: u32 = 10;
const CR: u32 = 13;
const SPACE: u32 = 32;
const TAB: u32 = 9;
/** Set in the length of a cell that holds doubled or escaped quotes. */
const ESCAPED: u32 = 0x80000000;

// Why splitting stopped. `Tokenizer` in the formats package uses the same numbers.
const DONE: u32 = 0;
const RAGGED: u32 = 1;
const UNCLOSED_QUOTE: u32 = 2;
const TEXT_AFTER_QUOTE: u32 = 3;

/** A bit for each of 16 bytes that is any of three. */
function anyOf(text: usize, a: v128, b: v128, c: v128): u32 {
  const bytes = v128.load(text);
  return i8x16.bitmask(v128.or(v128.or(i8x16.eq(bytes, a), i8x16.eq(bytes, b)), i8x16.eq(bytes, c)));
}

/** The first position from `at` that holds any of three bytes, or `length`. */
function findAny(text: usize, at: u32, length: u32, a: v128, b: v128, c: v128): u32 {
  for (; at < length; at += 16) {
    const found = inline.always(anyOf(text + at, a, b, c));
    if (found !== 0) return min(at + ctz(found), length);
  }
  return length;
}

/** A bit for each of 64 bytes that is any of three. */
function marksOf(text: usize, a: v128, b: v128, c: v128): u64 {
  const low = inline.always(anyOf(text, a, b, c)) | (inline.always(anyOf(text + 16, a, b, c)) << 16);
  const high = inline.always(anyOf(text + 32, a, b, c)) | (inline.always(anyOf(text + 48, a, b, c)) << 16);
  return u64(low) | (u64(high) << 32);
}

/**
 * A bit for the delimiter after each of the plain cells that the next 64 bytes start with. A cell is plain if it does not
 * end its line, and has no quote or padding at either end.
 */
function plainCellEnds(text: usize, delimiters: v128, quotes: v128, tabs: v128): u64 {
  const ends = inline.always(marksOf(text, delimiters, delimiters, delimiters));
  const returns = i8x16.splat(i8(CR));
  const lineEnds = inline.always(marksOf(text, i8x16.splat(i8(LF)), returns, returns));
  const wrappers = inline.always(marksOf(text, quotes, tabs, i8x16.splat(i8(SPACE))));
  const stops = lineEnds | (wrappers & ((ends << 1) | 1 | (ends >> 1)));
  return ends & (stops - 1) & ~stops;
}

function isPadding(byte: u32, delimiter: u32): bool {
  return byte === SPACE || (byte === TAB && delimiter !== TAB);
}

/** Whether a delimiter of several bytes starts here. */
function isLongDelimiter(text: usize, at: u32, length: u32, delimiter: usize, size: u32): bool {
  return size > 1 && at + size <= length && memory.compare(text + at, delimiter, size) === 0;
}

/**
 * Splits the whole rows that start before `stopAt`, up to `capacity` of them, into cells stored column by column.
 * Rows with nothing in them are skipped, unless `width` is 1, or they have all their cells and `keepsEmptyRows` is set.
 * A `quote` above 255 means none. Within quotes, an `escape` that differs from the quote protects a quote or itself.
 * Returns why it stopped, and writes to `out`: the rows, the bytes consumed, the cells
 * of the last row seen, and the rows, kept or not, that had all their cells and nothing in them.
 */
export function splitRows(
  text: usize,
  length: u32,
  isFinal: bool,
  stopAt: u32,
  mark: usize,
  markSize: u32,
  quote: u32,
  escapeMark: u32,
  keepsEmptyRows: bool,
  width: u32,
  capacity: u32,
  cells: usize,
  rowStarts: usize,
  out: usize,
): u32 {
  const delimiter: u32 = load<u8>(mark);
  const delimiters = i8x16.splat(i8(delimiter));
  const escapes = i8x16.splat(i8(escapeMark));
  const quotes = i8x16.splat(i8(quote));
  const feeds = i8x16.splat(i8(LF));
  const returns = i8x16.splat(i8(CR));
  const tabs = i8x16.splat(i8(delimiter === TAB ? SPACE : TAB));
  const stride = capacity << 3;
  // Finding two cells or fewer at once takes longer than finding each.
  const plainWidth = markSize === 1 && width > 2 ? width - 2 : 0;
  let rows: u32 = 0;
  let consumed: u32 = 0;
  let count: u32 = 0;
  let emptyRows: u32 = 0;
  let status = DONE;
  while (rows < capacity && consumed < min(stopAt, length)) {
    let at = consumed;
    let cell = cells + (rows << 3);
    let filled: u32 = 0;
    let excess: u32 = 0;
    count = 0;
    for (; ; at += markSize) {
      while (count < plainWidth && at + 64 <= length) {
        if (u32(load<u8>(text + at)) === quote || u32(load<u8>(text + at)) === SPACE) break;
        let ends = inline.always(plainCellEnds(text + at, delimiters, quotes, tabs));
        const found = u32(popcnt(ends));
        if (found === 0 || count + found > width) break;
        count += found;
        filled |= 64 - u32(clz(ends)) - found;
        for (const first = at; ends !== 0; ends &= ends - 1, cell += stride) {
          const end = first + u32(ctz(ends));
          store<u32>(cell, at);
          store<u32>(cell, end - at, 4);
          at = end + 1;
        }
      }
      let byte: u32 = load<u8>(text + at);
      while (byte <= SPACE && at < length && inline.always(isPadding(byte, delimiter))) {
        if (isLongDelimiter(text, at, length, mark, markSize)) break;
        byte = load<u8>(text + ++at);
      }
      let start = at;
      let size: u32 = 0;
      if (byte === quote && at < length) {
        start++;
        for (at++; ; at += 2) {
          at = inline.always(findAny(text, at, length, quotes, escapes, escapes));
          if (at >= length) break;
          const next: u32 = at + 1 < length ? load<u8>(text + at + 1) : 0;
          const isQuote = u32(load<u8>(text + at)) === quote;
          if (next === quote || (!isQuote && next === escapeMark)) size = ESCAPED;
          else if (isQuote) break;
          else at--;
        }
        if (at >= length) {
          if (isFinal) status = UNCLOSED_QUOTE;
          break;
        }
        size |= at++ - start;
        filled = 1;
        byte = load<u8>(text + at);
        let isEnded = false;
        for (; at < length; byte = load<u8>(text + ++at)) {
          isEnded = markSize === 1 ? byte === delimiter : isLongDelimiter(text, at, length, mark, markSize);
          if (isEnded || !isPadding(byte, delimiter)) break;
        }
        if (at < length && !isEnded && byte !== LF && byte !== CR) {
          // The rest of the delimiter may be yet to come.
          if (isFinal || at + markSize <= length) status = TEXT_AFTER_QUOTE;
          else at = length;
          break;
        }
      } else {
        at = inline.always(findAny(text, at, length, delimiters, feeds, returns));
        while (markSize > 1 && at < length && u32(load<u8>(text + at)) === delimiter) {
          if (isLongDelimiter(text, at, length, mark, markSize)) break;
          at = findAny(text, at + 1, length, delimiters, feeds, returns);
        }
        size = at - start;
        while (size > 0 && inline.always(isPadding(load<u8>(text + start + size - 1), delimiter))) size--;
        filled |= size;
      }
      if (count++ < width) {
        store<u32>(cell, start);
        store<u32>(cell, size, 4);
        cell += stride;
      } else excess |= size;
      if (at >= length || u32(load<u8>(text + at)) !== delimiter) break;
    }
    // A carriage return at the very end may yet be followed by its line feed.
    if (status !== DONE || (!isFinal && at + 1 >= length)) break;
    if (filled !== 0 || width === 1) {
      if (count < width || excess !== 0) {
        status = RAGGED;
        break;
      }
      store<u32>(rowStarts + (rows++ << 2), consumed);
    } else if (count >= width) {
      emptyRows++;
      if (keepsEmptyRows) store<u32>(rowStarts + (rows++ << 2), consumed);
    }
    consumed = min(length, at + (load<u16>(text + at) === 0x0a0d ? 2 : 1));
  }
  store<u32>(out, rows);
  store<u32>(out, consumed, 4);
  store<u32>(out, count, 8);
  store<u32>(out, emptyRows, 12);
  return status;
}

/** Counts line feeds, and carriage returns that no line feed follows. */
export function countLines(text: usize, length: u32): u32 {
  const feeds = i8x16.splat(i8(LF));
  const returns = i8x16.splat(i8(CR));
  let lines: u32 = 0;
  for (let at: u32 = 0; at < length; at += 16) {
    const bytes = v128.load(text + at);
    const lone = v128.andnot(i8x16.eq(bytes, returns), i8x16.eq(v128.load(text + at, 1), feeds));
    const ends = i8x16.bitmask(v128.or(i8x16.eq(bytes, feeds), lone));
    lines += popcnt(length - at >= 16 ? ends : ends & ((1 << (length - at)) - 1));
  }
  return lines;
}

/** Empties the cells that hold exactly `marker`. */
export function blankCells(text: usize, cells: usize, count: u32, marker: usize, markerLength: u32): void {
  for (const end = cells + (count << 3); cells < end; cells += 8) {
    if (load<u32>(cells, 4) !== markerLength) continue;
    const cell = text + load<u32>(cells);
    if (load<u8>(cell) === load<u8>(marker) && memory.compare(cell, marker, markerLength) === 0)
      store<u32>(cells, 0, 4);
  }
}

export function cellBytes(cells: usize, count: u32): u32 {
  let total: u32 = 0;
  for (const end = cells + (count << 3); cells < end; cells += 8) total += load<u32>(cells, 4) & ~ESCAPED;
  return total;
}

/** Copies cells end to end, undoing doubled and escaped quotes. Returns how many are empty. */
export function copyCells(
  text: usize,
  cells: usize,
  count: u32,
  quote: u32,
  escapeMark: u32,
  offsets: usize,
  bytes: usize,
  valid: usize,
): u32 {
  let written: u32 = 0;
  let empty: u32 = 0;
  store<u32>(offsets, 0);
  for (let row: u32 = 0; row < count; row++) {
    let from = text + load<u32>(cells + (row << 3));
    const size = load<u32>(cells + (row << 3), 4);
    if (size < ESCAPED) {
      inline.always(copyWide(bytes + written, from, size));
      written += size;
    } else {
      for (const end = from + (size ^ ESCAPED); from < end; from++) {
        const byte: u32 = load<u8>(from);
        const next: u32 = load<u8>(from + 1);
        if (byte === quote || (byte === escapeMark && (next === quote || next === escapeMark))) from++;
        store<u8>(bytes + written++, load<u8>(from));
      }
    }
    store<u32>(offsets + (row << 2), written, 4);
    store<u8>(valid + row, size !== 0);
    empty += u32(size === 0);
  }
  return empty;
}
