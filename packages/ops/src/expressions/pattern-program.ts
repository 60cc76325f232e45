// RE2JS parses a pattern and compiles it to instructions. This lays those out for kernels/assembly/patterns.ts.
import type { RE2JS } from "re2js";
import { regexLibrary } from "#regex-library";

interface Instruction {
  readonly op: number;
  readonly out: number;
  readonly arg: number;
  /** The first and last character of each range, or one character by itself. */
  readonly runes: ArrayLike<number>;
}

/** The library's numbers. */
const OP = {
  alt: 1,
  altMatch: 2,
  capture: 3,
  emptyWidth: 4,
  fail: 5,
  match: 6,
  nop: 7,
  rune: 8,
  any: 10,
  anyButNewline: 11,
};
const FOLDS_CASE = 1;
const TEXT_START = 4;

/** The kernel's. */
const KIND = { character: 0, choice: 1, capture: 2, assertion: 3, match: 4, fail: 5 };
const WORDS = 8;
const LAST_CHARACTER = 0x10ffff;

/** The kernel keeps a bit, and perhaps a frame, for each mark at each place in a text. */
const MOST_CELLS = 2 ** 16;
/** The header, and the text that every match holds, each take an instruction's room. */
const LEADING = 2;

export interface PatternProgram {
  readonly words: Int32Array;
  readonly marks: number;
  /** The longest text that the kernel takes. */
  readonly mostBytes: number;
}

const programOf = (regex: RE2JS): { inst: readonly Instruction[]; start: number } => regex.re2().prog;

/** The ranges of a character in either case. A second character keeps the library from making it a literal again. */
function foldedRanges(character: number): number[] {
  const { inst } = programOf(regexLibrary().compile(`(?i)[\\x{${character.toString(16)}}\\x{10ffff}]`));
  return Array.from(inst.find(({ op }) => op === OP.rune)!.runes).slice(0, -2);
}

function rangesOf({ op, arg, runes }: Instruction): number[] {
  if (op === OP.any) return [0, LAST_CHARACTER];
  if (op === OP.anyButNewline) return [0, 9, 11, LAST_CHARACTER];
  if (runes.length !== 1) return Array.from(runes);
  return op === OP.rune && arg & FOLDS_CASE ? foldedRanges(runes[0]) : [runes[0], runes[0]];
}

function asciiBits(ranges: readonly number[]): number[] {
  const bits = [0, 0, 0, 0];
  for (let at = 0; at < ranges.length; at += 2)
    for (let byte = ranges[at]; byte <= Math.min(127, ranges[at + 1]); byte++) bits[byte >> 5] |= 1 << byte;
  return bits;
}

const isMatch = ({ op }: Instruction): boolean => op === OP.match;
const takesCharacter = ({ op }: Instruction): boolean => op >= OP.rune;
const isChoice = ({ op }: Instruction): boolean => op === OP.alt || op === OP.altMatch;

/** The instructions that can be reached from `start`, going on only from those that `passes`. */
function reachable(all: readonly Instruction[], start: number, passes: (step: Instruction) => boolean): Instruction[] {
  const reached = new Set([all[start]]);
  for (const step of reached) {
    if (isMatch(step) || step.op === OP.fail || !passes(step)) continue;
    reached.add(all[step.out]);
    if (isChoice(step)) reached.add(all[step.arg]);
  }
  return [...reached];
}

const isAsciiLiteral = ({ op, arg, runes }: Instruction): boolean =>
  runes.length === 1 && runes[0] < 128 && !(op === OP.rune && arg & FOLDS_CASE);

/** The longest run of ASCII that every match holds. Most rows that do not match can be ruled out by searching for it. */
function requiredText(all: readonly Instruction[], start: number): number[] {
  const followers = new Set(all.filter(isAsciiLiteral).map(({ out }) => out));
  let longest: number[] = [];
  for (const first of all.keys()) {
    const run: number[] = [];
    for (let at = first; !followers.has(first) && isAsciiLiteral(all[at]); at = all[at].out) run.push(all[at].runes[0]);
    if (run.length > longest.length && !reachable(all, start, (step) => step !== all[first]).some(isMatch))
      longest = run;
  }
  return longest.slice(0, 4 * WORDS);
}

/** Only these `groups` are captured. Undefined if the pattern has too many instructions. */
export function layOutPattern(
  regex: RE2JS,
  groups: readonly number[],
  mostInstructions: number,
): PatternProgram | undefined {
  const { inst: all, start } = programOf(regex);
  if (all.length > mostInstructions) return undefined;
  const offsetOf = (at: number) => 4 * WORDS * (LEADING + at);
  const ranges: number[] = [];
  // A repeated class is many instructions with the same ranges.
  const offsets = new Map<string, number>();
  let marks = 0;

  function fieldsOf(step: Instruction): number[] {
    const { op, arg } = step;
    const next = offsetOf(step.out);
    if (isChoice(step)) return [KIND.choice, next, offsetOf(arg), marks++];
    if (op === OP.capture && groups.includes(arg >> 1)) return [KIND.capture, next, 4 * arg, marks++];
    if (op === OP.match || op === OP.fail) return [op === OP.match ? KIND.match : KIND.fail];
    if (!takesCharacter(step)) return [KIND.assertion, next, op === OP.emptyWidth ? arg : 0];
    const own = rangesOf(step);
    const key = own.join();
    if (!offsets.has(key)) {
      offsets.set(key, offsetOf(all.length) + 4 * ranges.length);
      ranges.push(...own);
    }
    return [KIND.character, next, offsets.get(key)!, own.length / 2, ...asciiBits(own)];
  }

  const laidOut = all.map(fieldsOf);
  const required = requiredText(all, start);
  const firsts = reachable(all, start, (step) => !takesCharacter(step));
  const firstRanges = firsts.some(isMatch) ? [0, 127] : firsts.filter(takesCharacter).flatMap(rangesOf);
  const unanchored = reachable(all, start, ({ op, arg }) => op !== OP.emptyWidth || !(arg & TEXT_START));
  const isAnchored = !unanchored.some((step) => isMatch(step) || takesCharacter(step));
  const words = new Int32Array(WORDS * (LEADING + all.length) + ranges.length);
  words.set([+isAnchored, offsetOf(start), required.length, marks, ...asciiBits(firstRanges)]);
  new Uint8Array(words.buffer).set(required, 4 * WORDS);
  for (const [at, fields] of laidOut.entries()) words.set(fields, WORDS * (LEADING + at));
  words.set(ranges, WORDS * (LEADING + all.length));
  return { words, marks, mostBytes: Math.floor(MOST_CELLS / Math.max(1, marks)) - 1 };
}
