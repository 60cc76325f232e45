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
/** A program is copied into the arena for each batch, which may be one row. */
const MOST_INSTRUCTIONS = 4096;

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
  for (let at = 0; ranges[at] < 128; at += 2)
    for (let byte = ranges[at]; byte <= Math.min(127, ranges[at + 1]); byte++) bits[byte >> 5] |= 1 << byte;
  return bits;
}

const isChoice = ({ op }: Instruction): boolean => op === OP.alt || op === OP.altMatch;

/** The instructions that take a match's first character, or end an empty one, on paths that `passes` lets through. */
function firstSteps(all: readonly Instruction[], start: number, passes: (step: Instruction) => boolean): number[] {
  const isLast = ({ op }: Instruction) => op >= OP.rune || op === OP.match;
  const reached = new Set([start]);
  for (const at of reached) {
    const step = all[at];
    if (isLast(step) || step.op === OP.fail || !passes(step)) continue;
    reached.add(step.out);
    if (isChoice(step)) reached.add(step.arg);
  }
  return [...reached].filter((at) => isLast(all[at]));
}

/** Only these `groups` are captured. Undefined if the pattern is too large for the kernel. */
export function layOutPattern(regex: RE2JS, groups: readonly number[]): PatternProgram | undefined {
  const { inst: all, start } = programOf(regex);
  if (all.length > MOST_INSTRUCTIONS) return undefined;
  const offsetOf = (at: number) => 4 * WORDS * (1 + at);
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
    if (op < OP.rune) return [KIND.assertion, next, op === OP.emptyWidth ? arg : 0];
    const own = rangesOf(step);
    const key = own.join();
    if (!offsets.has(key)) {
      offsets.set(key, offsetOf(all.length) + 4 * ranges.length);
      ranges.push(...own);
    }
    return [KIND.character, next, offsets.get(key)!, own.length / 2, ...asciiBits(own)];
  }

  const laidOut = all.map(fieldsOf);
  const firsts = firstSteps(all, start, () => true).map((at) => laidOut[at]);
  const firstBits = [4, 5, 6, 7].map((word) =>
    firsts.reduce((bits, fields) => bits | (fields[0] === KIND.match ? -1 : fields[word]), 0),
  );
  const isAnchored = firstSteps(all, start, ({ op, arg }) => op !== OP.emptyWidth || !(arg & TEXT_START)).length === 0;
  const mostBytes = Math.floor(MOST_CELLS / Math.max(1, marks)) - 1;
  const words = new Int32Array(WORDS * (1 + all.length) + ranges.length);
  for (const [at, fields] of [[+isAnchored, offsetOf(start), mostBytes, marks, ...firstBits], ...laidOut].entries())
    words.set(fields, WORDS * at);
  words.set(ranges, WORDS * (1 + all.length));
  return { words, marks, mostBytes };
}
