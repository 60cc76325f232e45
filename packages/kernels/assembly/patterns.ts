// Runs regular expressions over UTF-8, by backtracking that never tries one instruction twice at one place. So it takes
// time in proportion to the text, as RE2's "bit state" does. ops/src/expressions/pattern-program.ts lays a program out.
import { at32 } from "./shared";
import {
  bytesOf,
  continues,
  endOf,
  endRow,
  isUtf8,
  put,
  search,
  skipCharacters,
  startOf,
  wideCharacterSize,
} from "./shared-text";

// An instruction is its kind, the offset of the next, an argument, a number, and a bit for each ASCII character. The first
// is a header: whether matches start only at the start, the offset of the first instruction, the length of some text that
// every match holds, the number of marks, and the characters that a match may start with. That text comes next.
const CHARACTER: u32 = 0;
const CHOICE: u32 = 1;
const CAPTURE: u32 = 2;
const ASSERTION: u32 = 3;
const MATCH: u32 = 4;

const LINE_START: u32 = 1;
const LINE_END: u32 = 2;
const TEXT_START: u32 = 4;
const TEXT_END: u32 = 8;
const WORD_EDGE: u32 = 16;
const NO_WORD_EDGE: u32 = 32;

const CAPTURE_BYTES: u32 = 80;
/** The start and end of groups 0 to 9, or zeros. */
const CAPTURES = memory.data(CAPTURE_BYTES, 16);

let program: usize = 0;
/** A bit for each place in the text and each mark: every choice and capture has one. */
let tried: usize = 0;
let stack: usize = 0;
/** A byte for each row, which is set if it is not to be searched. */
let unfit: usize = 0;
let textStart: usize = 0;
let textEnd: usize = 0;

/** Sets the byte of each row that is too long, or is not UTF-8. Returns the length of the longest of the others. */
export function markUnfitRows(text: usize, count: u32, mostBytes: u32, out: usize): u32 {
  let longest: u32 = 0;
  for (let row: u32 = 0; row < count; row++) {
    const start = inline.always(startOf(text, row));
    const size = u32(inline.always(endOf(text, row)) - start);
    const isFit = size <= mostBytes && inline.always(isUtf8(start, start + size));
    store<u8>(out + row, u32(!isFit));
    if (isFit) longest = max(longest, size);
  }
  return longest;
}

/** For the longest text, `triedBits` has room for a bit for each mark and place, and `frames` for 8 bytes. */
export function usePattern(instructions: usize, unfitRows: usize, triedBits: usize, frames: usize): void {
  program = instructions;
  unfit = unfitRows;
  tried = triedBits;
  stack = frames;
}

/** False if the row is unfit. */
function startRow(text: usize, row: u32): bool {
  if (load<u8>(unfit + row)) return false;
  textStart = inline.always(startOf(text, row));
  textEnd = inline.always(endOf(text, row));
  const end = tried + (((textEnd - textStart + 1) * load<u32>(program, 12)) >> 3);
  for (let at = tried; at <= end; at += 16) v128.store(at, i32x4.splat(0));
  return true;
}

function hasAscii(instruction: usize, byte: u32): bool {
  return ((load<u32>(instruction + ((byte >> 5) << 2), 16) >> byte) & 1) !== 0;
}

function inRanges(instruction: usize, character: u32): bool {
  const ranges = program + load<u32>(instruction, 8);
  let low: u32 = 0;
  for (let high = load<u32>(instruction, 12); low < high; ) {
    const middle = (low + high) >> 1;
    if (character > at32(ranges, 2 * middle + 1)) low = middle + 1;
    else if (character < at32(ranges, 2 * middle)) high = middle;
    else return true;
  }
  return false;
}

/** The bytes of a character past ASCII, or 0 if it does not match. */
function matchWide(instruction: usize, at: usize): u32 {
  const size = wideCharacterSize(load<u8>(at));
  let character = u32(load<u8>(at)) & (0x7f >> size);
  for (let done: u32 = 1; done < size; done++) character = (character << 6) | (load<u8>(at + done) & 63);
  return inRanges(instruction, character) ? size : 0;
}

function isWordByte(byte: u32): bool {
  return (byte | 32) - 97 < 26 || byte - 48 < 10 || byte === 95;
}

function conditionsAt(at: usize): u32 {
  const before: u32 = at > textStart ? load<u8>(at - 1) : 10;
  const after: u32 = at < textEnd ? load<u8>(at) : 10;
  const lines = (before === 10 ? LINE_START : 0) | (after === 10 ? LINE_END : 0);
  const ends = (at === textStart ? TEXT_START : 0) | (at === textEnd ? TEXT_END : 0);
  return lines | ends | (isWordByte(before) === isWordByte(after) ? NO_WORD_EDGE : WORD_EDGE);
}

/** Where a match from `at` ends, or 0. */
function matchFrom(at: usize, isWhole: bool): usize {
  const base = program;
  const end = textEnd;
  let top = stack;
  let instruction = base + load<u32>(base, 4);
  while (true) {
    const kind = load<u32>(instruction);
    let step: i32 = -1;
    if (kind === CHARACTER) {
      const byte = u32(load<u8>(at));
      if (at < end)
        step = (byte < 128 ? i32(inline.always(hasAscii(instruction, byte))) : matchWide(instruction, at)) || -1;
    } else if (kind <= CAPTURE) {
      const bit = u32(at - textStart) * load<u32>(base, 12) + load<u32>(instruction, 12);
      const word = tried + ((bit >> 5) << 2);
      if (((load<u32>(word) >> bit) & 1) === 0) {
        store<u32>(word, load<u32>(word) | (1 << bit));
        const capture = CAPTURES + load<u32>(instruction, 8);
        store<usize>(top, instruction);
        store<usize>(top, kind === CHOICE ? at : load<usize>(capture), 4);
        if (kind === CAPTURE) store<usize>(capture, at);
        top += 8;
        step = 0;
      }
    } else if (kind === ASSERTION) step = load<u32>(instruction, 8) & ~conditionsAt(at) ? -1 : 0;
    else if (kind === MATCH && (!isWhole || at === end)) return at;

    if (step >= 0) {
      at += step;
      instruction = base + load<u32>(instruction, 4);
      continue;
    }
    // Back to the latest choice, undoing the captures since.
    for (; top > stack && load<u32>(load<usize>(top - 8)) === CAPTURE; top -= 8)
      store<usize>(CAPTURES + load<u32>(load<usize>(top - 8), 8), load<usize>(top - 4));
    if (top === stack) return 0;
    top -= 8;
    instruction = base + load<u32>(load<usize>(top), 8);
    at = load<usize>(top, 4);
  }
}

/** Finds the first match from `at` on, and leaves its groups in CAPTURES. */
function findFrom(at: usize): bool {
  const required = load<u32>(program, 8);
  if (required > 0 && search(at, textEnd, program + 32, required) === textEnd) return false;
  for (let cleared: u32 = 0; cleared < CAPTURE_BYTES; cleared += 16) v128.store(cleared, i32x4.splat(0), CAPTURES);
  const last = load<u32>(program) ? textStart : textEnd;
  for (; at <= last; at++) {
    const byte = u32(load<u8>(at));
    if (at < textEnd && (byte < 128 ? !inline.always(hasAscii(program, byte)) : continues(at))) continue;
    const end = matchFrom(at, false);
    if (end === 0) continue;
    store<usize>(CAPTURES, at);
    store<usize>(CAPTURES, end, 4);
    return true;
  }
  return false;
}

/** Writes int32: whether each row has a match or, if `isWhole`, is one. Unfit rows get 0. */
export function matchPatterns(text: usize, count: u32, isWhole: bool, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const matches = startRow(text, row) && (isWhole ? matchFrom(textStart, true) !== 0 : findFrom(textStart));
    store<u32>(out + (row << 2), u32(matches));
  }
}

/** What the last match tried after its end has failed for good, but what it tried at its end may have succeeded. */
function forgetTriesAt(at: usize): void {
  const marks = load<u32>(program, 12);
  for (let bit = u32(at - textStart) * marks, end = bit + marks; bit < end; bit++)
    store<u8>(tried + (bit >> 3), u32(load<u8>(tried + (bit >> 3))) & ~(1 << (bit & 7)));
}

let resultBytes: usize = 0;
let resultRoom: u64 = 0;
let written: u64 = 0;

/** Only counts what there is no room for. */
function write(start: usize, end: usize): void {
  if (written + (end - start) <= resultRoom) inline.always(put(resultBytes + usize(written), start, end));
  written += end - start;
}

/**
 * Writes a template in the place of each row's first match, or if `isGlobal` of every match. The template is `pieces` rows
 * of `literals`, each followed by one of the int32 `groups` unless that is -1. The text around the matches is written too
 * if `keepsRest`. Unfit rows are left empty. Returns the result's size, which is whole only within `room`.
 */
export function rewriteMatches(
  text: usize,
  count: u32,
  literals: usize,
  groups: usize,
  pieces: u32,
  keepsRest: bool,
  isGlobal: bool,
  room: u32,
  result: usize,
): f64 {
  resultBytes = bytesOf(result);
  resultRoom = room;
  written = 0;
  for (let row: u32 = 0; row < count; endRow(result, row++, resultBytes + usize(written))) {
    if (!startRow(text, row)) continue;
    let copied = textStart;
    for (let at = textStart, isFirst = true; findFrom(at); isFirst = false) {
      const start = load<usize>(CAPTURES);
      const end = load<usize>(CAPTURES, 4);
      // As in RE2, nothing is not matched straight after a match.
      if (isFirst || end > copied) {
        if (keepsRest) write(copied, start);
        for (let piece: u32 = 0; piece < pieces; piece++) {
          write(startOf(literals, piece), endOf(literals, piece));
          const group = i32(at32(groups, piece));
          if (group >= 0) write(at32(CAPTURES, 2 * group), at32(CAPTURES, 2 * group + 1));
        }
        copied = end;
      }
      if (!isGlobal || end === textEnd) break;
      forgetTriesAt(end);
      at = end > start ? end : skipCharacters(end, textEnd, 1);
    }
    if (keepsRest) write(copied, textEnd);
  }
  return f64(written);
}
