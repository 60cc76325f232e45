// Parsed JSON lives on the JavaScript heap, outside the arena, at up to thirty times the size of its text. So a long
// value stays as bytes, and is parsed a slice at a time.
import { KiB } from "@millrace/core";
import { parseJson, showJson } from "./json.ts";

/** The most text that is parsed at once. */
const SHORT_JSON_BYTES = 32 * KiB;
const MOST_DEPTH = 64;

const [QUOTE, COMMA, COLON, BACKSLASH, LETTER_U] = Buffer.from('",:\\u');
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from("[]{}");
const KINDS = { [OPEN_LIST]: "list", [OPEN_OBJECT]: "object", [QUOTE]: "string" } as const;

const isSpace = (byte: number): boolean => byte === 32 || byte === 9 || byte === 10 || byte === 13;

/** The position of the first `separator` from `at` on that is outside every string, list and object, or else the end. */
function nextSeparator(bytes: Buffer, separator: number, at: number): number {
  for (let depth = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) for (at++; at < bytes.length && bytes[at] !== QUOTE; ) at += bytes[at] === BACKSLASH ? 2 : 1;
    else if (byte === separator && depth === 0) return at;
    else if (byte === OPEN_LIST || byte === OPEN_OBJECT) depth++;
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) depth--;
  }
  return bytes.length;
}

/** The text of one value. Its methods throw a `SyntaxError` when they come upon something that is not JSON. */
export class JsonSpan {
  readonly bytes: Buffer;
  readonly #depth: number;

  constructor(bytes: Buffer, depth = 0) {
    if (depth > MOST_DEPTH) throw new SyntaxError(`a long value has more than ${MOST_DEPTH} levels`);
    let [start, end] = [0, bytes.length];
    while (start < end && isSpace(bytes[start])) start++;
    while (end > start && isSpace(bytes[end - 1])) end--;
    this.bytes = bytes.subarray(start, end);
    this.#depth = depth;
  }

  /** Undefined if it is to be parsed whole. */
  get longKind(): "list" | "object" | "string" | undefined {
    return this.bytes.length > SHORT_JSON_BYTES ? KINDS[this.bytes[0]] : undefined;
  }

  parse(keepSpelling: boolean): unknown {
    return parseJson(this.bytes.toString(), keepSpelling);
  }

  /** An object's members. */
  members(): Record<string, JsonSpan> {
    const inside = this.#inside(CLOSE_OBJECT);
    const members: Record<string, JsonSpan> = Object.create(null);
    for (let start = 0; inside.length > 0 && start <= inside.length; ) {
      const member = inside.subarray(start, nextSeparator(inside, COMMA, start));
      const colon = nextSeparator(member, COLON, 0);
      const key = new JsonSpan(member.subarray(0, colon));
      if (key.bytes[0] !== QUOTE || colon === member.length) throw new SyntaxError("a key is expected");
      members[key.parse(false) as string] = new JsonSpan(member.subarray(colon + 1), this.#depth + 1);
      start += member.length + 1;
    }
    return members;
  }

  /** A list's items: several short ones parsed, or one long one. */
  *items(keepSpelling: boolean): Generator<unknown[] | JsonSpan> {
    const inside = this.#inside(CLOSE_LIST);
    for (let start = 0; inside.length > 0 && start <= inside.length; ) {
      let end = nextSeparator(inside, COMMA, start);
      const isLong = end - start > SHORT_JSON_BYTES;
      while (!isLong && end < inside.length) {
        const next = nextSeparator(inside, COMMA, end + 1);
        if (next - start > SHORT_JSON_BYTES) break;
        end = next;
      }
      const part = new JsonSpan(inside.subarray(start, end), this.#depth + 1);
      if (part.bytes.length === 0) throw new SyntaxError("an item is expected");
      yield isLong ? part : (parseJson(`[${part.bytes}]`, keepSpelling) as unknown[]);
      start = end + 1;
    }
  }

  /** A string's characters, some at a time. */
  *characters(): Generator<string> {
    const { bytes } = this;
    const last = bytes.length - 1;
    if (bytes[last] !== QUOTE) throw new SyntaxError("a string is not closed");
    let carried = "";
    for (let start = 1, end = 1; start < last; start = end) {
      // A slice ends neither within an escape nor within a character.
      while (end < last && (end - start < SHORT_JSON_BYTES || bytes[end] >> 6 === 2))
        end += bytes[end] !== BACKSLASH ? 1 : bytes[end + 1] === LETTER_U ? 6 : 2;
      if (end > last) throw new SyntaxError("a string is not closed");
      const text = carried + JSON.parse(`"${bytes.toString("utf8", start, end)}"`);
      // The first half of a surrogate pair waits for its second.
      carried = end < last && text.charCodeAt(text.length - 1) >> 10 === 0x36 ? text.slice(-1) : "";
      yield carried ? text.slice(0, -1) : text;
    }
  }

  /** What `showJson` would give for it, some at a time. */
  *shown(): Generator<string> {
    const kind = this.longKind;
    if (!kind) return yield showJson(this.parse(true));
    let separator = "";
    yield String.fromCharCode(this.bytes[0]);
    if (kind === "string") for (const text of this.characters()) yield JSON.stringify(text).slice(1, -1);
    else if (kind === "object") {
      for (const [key, member] of Object.entries(this.members())) {
        yield `${separator}${JSON.stringify(key)}:`;
        yield* member.shown();
        separator = ",";
      }
    } else {
      for (const part of this.items(true)) {
        yield separator;
        yield* part instanceof JsonSpan ? part.shown() : [showJson(part).slice(1, -1)];
        separator = ",";
      }
    }
    yield String.fromCharCode(this.bytes[this.bytes.length - 1]);
  }

  #inside(closer: number): Buffer {
    if (this.bytes.at(-1) !== closer) throw new SyntaxError(`${String.fromCharCode(closer)} is expected at the end`);
    return new JsonSpan(this.bytes.subarray(1, -1)).bytes;
  }
}
