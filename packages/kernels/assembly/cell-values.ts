// Parses the plain spellings of values in cells (see ./delimited.ts), and leaves the rest to the caller.
import { loadPrefix } from "./shared";
import { parseDecimal, parseInteger } from "./shared-cell-numbers";
import { parseTime } from "./shared-cell-times";
import { digitAt, EMPTY, LOOSE, ODD, PARSED } from "./shared-cells";

const SIGNED: u32 = 0;
const UNSIGNED: u32 = 1;
const FLOAT: u32 = 2;
const UTC_TIME: u32 = 4;
const TRUTH: u32 = 5;

// As little-endian words.
const TRUE: u64 = 0x65757274;
const FALSE: u64 = 0x65736c6166;
const YES: u64 = 0x736579;
const NO: u64 = 0x6f6e;
const LOWER_CASE: u64 = 0x2020202020;

/** Takes `true` and `false` and, unless it `isStrict`, `yes`, `no`, their first letters, 1 and 0, in any case. */
function parseTruth(at: usize, size: u32, isStrict: bool, out: usize): u32 {
  if (size > 5) return ODD;
  const given = inline.always(loadPrefix(at, size));
  const word = isStrict ? given : given | (LOWER_CASE >> (8 * (5 - size)));
  // Which of the two it is, no branch could foresee.
  let isTrue = u32(word === TRUE) & u32(size === 4);
  let isFalse = u32(word === FALSE);
  if (!isStrict) {
    if (size === 1 && digitAt(at) <= 1) {
      store<u64>(out, digitAt(at));
      return LOOSE;
    }
    isTrue |= u32(word === YES) | u32(word === (TRUE & 255)) | u32(word === (YES & 255));
    isFalse |= u32(word === NO) | u32(word === (FALSE & 255)) | u32(word === (NO & 255));
  }
  store<u64>(out, isTrue);
  return isTrue | isFalse ? PARSED : ODD;
}

/** `T` is i64 for integers, f64 for floats, and any other type for the other kinds. Each has a loop of its own. */
function parseAs<T>(
  text: usize,
  cells: usize,
  count: u32,
  kind: u32,
  detail: u32,
  style: u32,
  values: usize,
  statuses: usize,
): u32 {
  let left: u32 = 0;
  for (const end = statuses + count; statuses < end; statuses++, cells += 8, values += 8) {
    const at = text + load<u32>(cells);
    const size = load<i32>(cells, 4);
    let status = EMPTY;
    if (size <= 0) status = size < 0 ? ODD : EMPTY;
    else if (isFloat<T>()) status = inline.always(parseDecimal(at, at + size, detail, values));
    else if (sizeof<T>() === 8) status = inline.always(parseInteger(at, at + size, kind === SIGNED, detail, values));
    else if (kind === TRUTH) status = inline.always(parseTruth(at, size, detail !== 0, values));
    else status = parseTime(at, at + size, detail, kind === UTC_TIME, style, values);
    store<u8>(statuses, status);
    left += status >> 1;
  }
  return left;
}

/**
 * Writes 8 bytes and a status for every cell, and returns how many are odd or loose. For numbers, `detail` is the decimal
 * mark, and for truth values 1 if they are strict. Any other `kind` is a time in some `style`, and `detail` its ticks in
 * a second: 0 for a date.
 */
export function parseCells(
  text: usize,
  cells: usize,
  count: u32,
  kind: u32,
  detail: u32,
  style: u32,
  values: usize,
  statuses: usize,
): u32 {
  if (kind <= UNSIGNED) return parseAs<i64>(text, cells, count, kind, detail, style, values, statuses);
  if (kind === FLOAT) return parseAs<f64>(text, cells, count, kind, detail, style, values, statuses);
  return parseAs<bool>(text, cells, count, kind, detail, style, values, statuses);
}
