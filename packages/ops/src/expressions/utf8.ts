// Work on one string's UTF-8 bytes.
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const [ANY_RUN, ANY_CHARACTER] = encoder.encode("%_");
const CASE_BIT = 0x20;

const continues = (byte: number) => (byte & 0xc0) === 0x80;

/** Where the `count` characters from `start` end, but no further than `end`. */
export function characterEnd(bytes: Uint8Array, start: number, end: number, count: number): number {
  let at = start;
  for (let left = count; left > 0 && at < end; left--) for (at++; at < end && continues(bytes[at]); ) at++;
  return at;
}

export function startsAt(bytes: Uint8Array, at: number, part: Uint8Array, from = 0, to = part.length): boolean {
  for (let next = from; next < to; next++) if (bytes[at + next - from] !== part[next]) return false;
  return true;
}

/** Without the leading and trailing characters that are among `unwanted`. */
export function trimmed(bytes: Uint8Array, unwanted: Uint8Array): Uint8Array {
  const isUnwanted = (from: number, to: number): boolean => {
    for (let at = 0; at < unwanted.length; at++) if (startsAt(unwanted, at, bytes, from, to)) return true;
    return false;
  };
  let [start, end] = [0, bytes.length];
  while (start < end && isUnwanted(start, characterEnd(bytes, start, end, 1)))
    start = characterEnd(bytes, start, end, 1);
  while (end > start) {
    let last = end - 1;
    while (last > start && continues(bytes[last])) last--;
    if (!isUnwanted(last, end)) break;
    end = last;
  }
  return bytes.subarray(start, end);
}

/** Each character becomes one character, whatever its neighbours are, as in SQL. */
function otherCase(character: string, upper: boolean): string {
  if (character === (upper ? "ß" : "İ")) return upper ? "ẞ" : "i";
  const changed = upper ? character.toUpperCase() : character.toLowerCase();
  return changed.length === character.length ? changed : character;
}

/** Writes `bytes[start..end]` in upper or lower case to `out` at `first`, and returns where it ends. */
export function changeCase(
  bytes: Uint8Array,
  start: number,
  end: number,
  upper: boolean,
  out: Uint8Array,
  first: number,
): number {
  const firstLetter = upper ? 0x61 : 0x41;
  let to = first;
  for (let at = start; at < end; ) {
    const byte = bytes[at];
    const next = byte < 0x80 ? at + 1 : characterEnd(bytes, at, end, 1);
    const character = byte < 0x80 ? "" : decoder.decode(bytes.subarray(at, next));
    if (byte < 0x80) out[to++] = byte >= firstLetter && byte < firstLetter + 26 ? byte ^ CASE_BIT : byte;
    // Bytes that are not UTF-8 stay as they are.
    else if (character.includes("\ufffd")) while (at < next) out[to++] = bytes[at++];
    else to += encoder.encodeInto(otherCase(character, upper), out.subarray(to)).written;
    at = next;
  }
  return to;
}

/** SQL's LIKE. Only the last `%` is ever retried, so no pattern takes more than quadratic time. */
export function likeMatches(bytes: Uint8Array, pattern: Uint8Array, escapeByte: number): boolean {
  let [at, next, retryAt, retryNext] = [0, 0, 0, -1];
  while (at < bytes.length) {
    const escaped = +(pattern[next] === escapeByte);
    if (!escaped && pattern[next] === ANY_RUN) {
      retryNext = ++next;
      retryAt = at;
    } else if (!escaped && pattern[next] === ANY_CHARACTER) {
      at = characterEnd(bytes, at, bytes.length, 1);
      next++;
    } else if (pattern[next + escaped] === bytes[at]) {
      at++;
      next += 1 + escaped;
    } else if (retryNext >= 0) {
      at = retryAt = characterEnd(bytes, retryAt, bytes.length, 1);
      next = retryNext;
    } else return false;
  }
  while (pattern[next] === ANY_RUN && escapeByte !== ANY_RUN) next++;
  return next === pattern.length;
}
