// Questions about text, for expressions: see shared-text.ts. Conditions are written as int32.
import { compareBytes, equalBytes } from "./shared";
import { charactersIn, endOf, search, skipCharacters, startOf } from "./shared-text";

const ANY_RUN: i32 = 37;
const ANY_CHARACTER: i32 = 95;

/** Writes the distances between offsets as int32, or given their `text`, the characters between them. */
export function lengths(offsets: usize, text: usize, count: u32, out: usize): void {
  for (let at: usize = 0; !text && at < count << 2; at += 16)
    v128.store(out + at, i32x4.sub(v128.load(offsets + at, 4), v128.load(offsets + at)));
  for (let at: usize = 0; text && at < count << 2; at += 4)
    store<u32>(
      out + at,
      inline.always(charactersIn(text + load<u32>(offsets + at), text + load<u32>(offsets + at, 4))),
    );
}

/** `accepted` is as for `compareNumbers`. */
export function compareTexts(a: usize, b: usize, count: u32, accepted: u32, out: usize): void {
  const isEquality = accepted === 2 || accepted === 5;
  for (let row: u32 = 0; row < count; row++) {
    const left = inline.always(startOf(a, row));
    const right = inline.always(startOf(b, row));
    const leftSize = u32(inline.always(endOf(a, row)) - left);
    const rightSize = u32(inline.always(endOf(b, row)) - right);
    const order = isEquality
      ? i32(leftSize !== rightSize || !equalBytes(left, right, leftSize))
      : compareBytes(left, leftSize, right, rightSize);
    store<u32>(out + (row << 2), (accepted >> (u32(order >= 0) + u32(order > 0))) & 1);
  }
}

/** Whether the part is at the start if `place` is negative, at the end if it is positive, and otherwise anywhere. */
export function containTexts(text: usize, part: usize, place: i32, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const start = startOf(text, row);
    const end = endOf(text, row);
    const sought = startOf(part, row);
    const size = u32(endOf(part, row) - sought);
    let found = size === 0;
    if (!found && start + size <= end)
      found =
        place === 0 ? search(start, end, sought, size) < end : equalBytes(place < 0 ? start : end - size, sought, size);
    store<u32>(out + (row << 2), u32(found));
  }
}

function byteBefore(at: usize, end: usize): i32 {
  return at < end ? i32(load<u8>(at)) : -2;
}

/** Only the last `%` is ever retried, so no pattern takes more than quadratic time. */
function isLike(at: usize, end: usize, next: usize, last: usize, escapeByte: i32): bool {
  let retryAt: usize = 0;
  let retryNext: usize = 0;
  while (at < end) {
    const byte = byteBefore(next, last);
    const escaped = u32(byte === escapeByte);
    if (!escaped && byte === ANY_RUN) {
      retryNext = ++next;
      retryAt = at;
      if (next === last) return true;
    } else if (!escaped && byte === ANY_CHARACTER) {
      at = skipCharacters(at, end, 1);
      next++;
    } else if (byteBefore(next + escaped, last) === i32(load<u8>(at))) {
      at++;
      next += 1 + escaped;
    } else if (retryNext !== 0) {
      at = retryAt = inline.always(skipCharacters(retryAt, end, 1));
      next = retryNext;
    } else return false;
  }
  while (byteBefore(next, last) === ANY_RUN && escapeByte !== ANY_RUN) next++;
  return next === last;
}

/** SQL's LIKE. `escapeByte` is -1 for none. */
export function matchLike(text: usize, pattern: usize, escapeByte: i32, count: u32, out: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const matches = isLike(
      startOf(text, row),
      endOf(text, row),
      startOf(pattern, row),
      endOf(pattern, row),
      escapeByte,
    );
    store<u32>(out + (row << 2), u32(matches));
  }
}
