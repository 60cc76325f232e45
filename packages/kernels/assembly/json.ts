// Splits JSON into cells, as ./delimited.ts does rows: each is a start and a length in the text, and null is empty.
// A kernel checks only its own level, since every cell goes on to another. It gives up at anything unusual, and the
// caller's general parser then reads the text, or names its fault.
import { copyWide, equalBytes } from "./shared";
import { search, writeCharacter } from "./shared-text";

const QUOTE: u32 = 34;
const BACKSLASH: u32 = 92;
const COMMA: u32 = 44;
const COLON: u32 = 58;
const OPEN_LIST: u32 = 91;
const CLOSE_LIST: u32 = 93;
const OPEN_OBJECT: u32 = 123;
const CLOSE_OBJECT: u32 = 125;
/** Turns a square bracket into the curly one. */
const CURLY: u32 = 32;
// As little-endian words.
const NULL: u32 = 0x6c6c756e;
const NAN: u32 = 0x4e614e;
const UNICODE_ESCAPE: u32 = 0x755c;
const LINE_FEED = memory.data<u8>([10]);
const GAVE_UP: i32 = -1;

function byteAt(at: usize): u32 {
  return load<u8>(at);
}

function isSpace(byte: u32): bool {
  return byte === 32 || byte === 9 || byte === 13;
}

function skipSpace(at: usize, end: usize): usize {
  while (at < end && inline.always(isSpace(byteAt(at)))) at++;
  return at;
}

function placesOf(bytes: v128, byte: u32): v128 {
  return i8x16.eq(bytes, i8x16.splat(i8(byte)));
}

/** Just after the string that opens at `at`. As for all that follow, a result past `end` is a failure. */
function stringEnd(at: usize, end: usize): usize {
  for (at++; at < end; ) {
    const bytes = v128.load(at);
    const marks = i8x16.bitmask(v128.or(placesOf(bytes, QUOTE), placesOf(bytes, BACKSLASH)));
    at += ctz(marks | (1 << 16));
    if (marks === 0) continue;
    if (byteAt(at) === QUOTE) return at + 1;
    at += 2;
  }
  return end + 1;
}

function bracketsEnd(at: usize, end: usize): usize {
  for (let depth = 0; at < end; ) {
    const bytes = v128.load(at);
    const curled = v128.or(bytes, i8x16.splat(i8(CURLY)));
    const brackets = v128.or(placesOf(curled, OPEN_OBJECT), placesOf(curled, CLOSE_OBJECT));
    const marks = i8x16.bitmask(v128.or(brackets, placesOf(bytes, QUOTE)));
    at += ctz(marks | (1 << 16));
    if (marks === 0) continue;
    if (byteAt(at) === QUOTE) at = stringEnd(at, end);
    else {
      depth += (byteAt(at++) | CURLY) === OPEN_OBJECT ? 1 : -1;
      if (depth === 0) return at;
    }
  }
  return end + 1;
}

/** A number or a word, which lasts until a comma or a space. */
function wordEnd(at: usize, end: usize): usize {
  for (let marks = 0; marks === 0 && at < end; at += ctz(marks | (1 << 16))) {
    const bytes = v128.load(at);
    marks = i8x16.bitmask(v128.or(placesOf(bytes, COMMA), i8x16.le_u(bytes, i8x16.splat(32))));
  }
  return min(at, end);
}

/** Writes the cell of the value at `at`, and gives the start of the next item, or `end` after the last. */
function takeItem(text: usize, at: usize, end: usize, cell: usize): usize {
  const first = byteAt(at);
  let stop: usize;
  if (first === QUOTE) stop = inline.always(stringEnd(at, end));
  else stop = (first | CURLY) === OPEN_OBJECT ? bracketsEnd(at, end) : inline.always(wordEnd(at, end));
  if (stop <= at || stop > end) return end + 1;
  const size = u32(stop - at);
  const isNull = (size === 4 && load<u32>(at) === NULL) || (size === 3 && (load<u32>(at) & 0xffffff) === NAN);
  store<u32>(cell, u32(at - text));
  store<u32>(cell, isNull ? 0 : size, 4);
  at = inline.always(skipSpace(stop, end));
  if (at === end) return end;
  const next = inline.always(skipSpace(at + 1, end));
  return byteAt(at) === COMMA && next < end ? next : end + 1;
}

/**
 * Makes a cell of each line that is not blank, and returns how many. `consumed` gets the bytes that they take. It stops
 * at a line that starts at `stopAt` or is longer than `mostBytes`.
 */
export function splitLines(
  text: usize,
  length: u32,
  isFinal: bool,
  stopAt: u32,
  mostBytes: u32,
  mostLines: u32,
  cells: usize,
  consumed: usize,
): u32 {
  const end = text + length;
  let count: u32 = 0;
  let at = text;
  while (at < text + stopAt && count < mostLines) {
    const found = search(at, end, LINE_FEED, 1);
    if ((found === end && !isFinal) || found - at >= mostBytes) break;
    const start = skipSpace(at, found);
    let stop = found;
    while (stop > start && isSpace(byteAt(stop - 1))) stop--;
    store<u32>(cells + (count << 3), u32(start - text));
    store<u32>(cells + (count << 3), u32(stop - start), 4);
    count += u32(stop > start);
    at = min(found + 1, end);
  }
  store<u32>(consumed, u32(at - text));
  return count;
}

// A key is four words: the address and the length of its spelling with its quotes, its field, and the key that followed
// it last time. The first is no key, and stands for the start of an object.
const KEY_BYTES: u32 = 16;

function isKeyAt(key: usize, at: usize, end: usize): bool {
  const size = load<u32>(key, 4);
  return size > 0 && at + size <= end && inline.always(equalBytes(at, load<u32>(key), size));
}

function findKey(keys: usize, keyCount: u32, at: usize, end: usize): usize {
  const size = u32(stringEnd(at, end) - at);
  for (let key = keys + KEY_BYTES; key <= keys + KEY_BYTES * keyCount; key += KEY_BYTES)
    if (load<u32>(key, 4) === size && isKeyAt(key, at, end)) return key;
  return 0;
}

/** `members` starts as zeros, and gets `count` cells for each field. Returns how many objects are missing. */
export function splitObjects(
  text: usize,
  cells: usize,
  count: u32,
  keys: usize,
  keyCount: u32,
  members: usize,
  valid: usize,
): i32 {
  let missing = 0;
  for (let row: u32 = 0; row < count; row++) {
    const start = text + load<u32>(cells + (row << 3));
    const size = load<u32>(cells + (row << 3), 4);
    store<u8>(valid + row, size > 0);
    missing += i32(size === 0);
    if (size === 0) continue;
    const end = start + size - 1;
    if (byteAt(start) !== OPEN_OBJECT || byteAt(end) !== CLOSE_OBJECT) return GAVE_UP;
    let at = inline.always(skipSpace(start + 1, end));
    for (let last = keys; at < end; ) {
      let key = keys + KEY_BYTES * load<u32>(last, 12);
      if (!inline.always(isKeyAt(key, at, end))) {
        key = findKey(keys, keyCount, at, end);
        if (key === 0) return GAVE_UP;
        store<u32>(last, u32(key - keys) / KEY_BYTES, 12);
      }
      last = key;
      const cell = members + ((load<u32>(key, 8) * count + row) << 3);
      at = inline.always(skipSpace(at + load<u32>(key, 4), end));
      if (byteAt(at) !== COLON || load<u32>(cell, 4) !== 0) return GAVE_UP;
      at = inline.always(takeItem(text, inline.always(skipSpace(at + 1, end)), end, cell));
    }
    if (at > end) return GAVE_UP;
  }
  return missing;
}

/** `elements` needs a cell for every two bytes. Returns how many lists are missing. */
export function splitLists(text: usize, cells: usize, count: u32, elements: usize, offsets: usize, valid: usize): i32 {
  let missing = 0;
  let found: u32 = 0;
  store<u32>(offsets, 0);
  for (let row: u32 = 0; row < count; row++) {
    const start = text + load<u32>(cells + (row << 3));
    const size = load<u32>(cells + (row << 3), 4);
    store<u8>(valid + row, size > 0);
    missing += i32(size === 0);
    if (size > 0) {
      const end = start + size - 1;
      if (byteAt(start) !== OPEN_LIST || byteAt(end) !== CLOSE_LIST) return GAVE_UP;
      let at = inline.always(skipSpace(start + 1, end));
      while (at < end) at = inline.always(takeItem(text, at, end, elements + (found++ << 3)));
      if (at > end) return GAVE_UP;
    }
    store<u32>(offsets + (row << 2), found, 4);
  }
  return missing;
}

/** Where the first backslash or control character is, or `end`. */
function plainEnd(at: usize, end: usize): usize {
  for (let marks = 0; marks === 0 && at < end; at += ctz(marks | (1 << 16))) {
    const bytes = v128.load(at);
    marks = i8x16.bitmask(v128.or(placesOf(bytes, BACKSLASH), i8x16.lt_u(bytes, i8x16.splat(32))));
  }
  return min(at, end);
}

/** Takes the quotes off strings that have no escapes. */
export function unquoteCells(text: usize, cells: usize, count: u32): bool {
  for (let cell = cells; cell < cells + (count << 3); cell += 8) {
    const start = text + load<u32>(cell);
    const end = start + load<u32>(cell, 4);
    if (start === end) continue;
    if (byteAt(start) !== QUOTE || inline.always(plainEnd(start, end)) < end) return false;
    store<u32>(cell, u32(start + 1 - text));
    store<u32>(cell, u32(end - start) - 2, 4);
  }
  return true;
}

/** What `\uXXXX` stands for, or a number past every character. */
function unitAt(at: usize, end: usize): u32 {
  if (at + 6 > end || u32(load<u16>(at)) !== UNICODE_ESCAPE) return u32.MAX_VALUE;
  let unit: u32 = 0;
  for (let digit = at + 2; digit < at + 6; digit++) {
    const decimal = byteAt(digit) - 48;
    const letter = (byteAt(digit) | 32) - 97;
    if (decimal > 9 && letter > 5) return u32.MAX_VALUE;
    unit = (unit << 4) | (decimal <= 9 ? decimal : letter + 10);
  }
  return unit;
}

/** The byte that a backslash and this one stand for, or 0. */
function unescaped(letter: u32): u32 {
  if (letter === QUOTE || letter === BACKSLASH || letter === 47) return letter;
  return letter === 110 ? 10 : letter === 116 ? 9 : letter === 114 ? 13 : letter === 98 ? 8 : letter === 102 ? 12 : 0;
}

/** `bytes` needs as many as the cells have. Returns how many strings are missing. */
export function copyJsonStrings(
  text: usize,
  cells: usize,
  count: u32,
  bytes: usize,
  offsets: usize,
  valid: usize,
): i32 {
  let missing = 0;
  let out = bytes;
  store<u32>(offsets, 0);
  for (let row: u32 = 0; row < count; row++) {
    let at = text + load<u32>(cells + (row << 3));
    const size = load<u32>(cells + (row << 3), 4);
    store<u8>(valid + row, size > 0);
    missing += i32(size === 0);
    if (size > 0 && byteAt(at) !== QUOTE) return GAVE_UP;
    for (const end = ++at + size - 2; size > 0 && at < end; ) {
      const stop = inline.always(plainEnd(at, end));
      inline.always(copyWide(out, at, stop - at));
      out += stop - at;
      if (stop === end) break;
      const byte = byteAt(stop) === BACKSLASH ? unescaped(byteAt(stop + 1)) : 0;
      let point = byte ? byte : unitAt(stop, end);
      at = stop + (byte ? 2 : 6);
      if (point - 0xd800 < 0x800) {
        const low = unitAt(at, end) - 0xdc00;
        if (point >= 0xdc00 || low >= 0x400) return GAVE_UP;
        point = 0x10000 + ((point - 0xd800) << 10) + low;
        at += 6;
      }
      if (point === u32.MAX_VALUE) return GAVE_UP;
      out = writeCharacter(out, point);
    }
    store<u32>(offsets + (row << 2), u32(out - bytes), 4);
  }
  return missing;
}
