// Regular expressions with RE2's syntax, which take time in proportion to the text whatever the pattern.
import {
  BOOL,
  type BytesVector,
  type DataType,
  messageOf,
  type PlainVector,
  quote,
  type Scope,
  STRING,
  usageError,
  type Value,
  valueAt,
  vectorOf,
} from "@millrace/core";
import { address, concat, kernelsOf, nonZeroRows, sequence, take } from "@millrace/kernels";
import type { RE2JS } from "re2js";
import { regexLibrary } from "#regex-library";
import { textOf } from "./casts.ts";
import { layOutPattern, type PatternProgram } from "./pattern-program.ts";
import { filled, quotedText, type Rules, rule, strict, type Term } from "./term.ts";
import { sizeOf, textsAt, writtenText } from "./text-operands.ts";

const OPTIONS = "cilmnps";

/**
 * Of a pattern that the kernel runs. Where only yes or no is wanted, the library has automata whose speed does not depend
 * on the pattern's size. Otherwise the limit is for the copy that each batch makes, which may be one row.
 */
const MOST_INSTRUCTIONS = { test: 48, rewrite: 4096 };

let isUsed = false;

/** Whether this thread has compiled a pattern. Unlike other steps, one may take seconds over a single batch. */
export const hasCompiledPatterns = (): boolean => isUsed;

/** Of options that contradict each other, the last counts. */
function compile(given: Term, options: string, name: string, allowed = OPTIONS): RE2JS {
  const library = regexLibrary();
  isUsed = true;
  const pattern = quotedText(given, name, "a pattern");
  const unknown = [...options].find((option) => !allowed.includes(option));
  if (unknown) throw usageError(`${name} has no option ${quote(unknown)}. Choose from ${[...allowed].join(", ")}.`);
  const flags =
    (/i[^c]*$/.test(options) ? library.CASE_INSENSITIVE : 0) | (/s[^mnp]*$/.test(options) ? library.DOTALL : 0);
  try {
    return library.compile(options.includes("l") ? library.quote(pattern) : pattern, flags);
  } catch (error) {
    const remedy = "Patterns have RE2's syntax, with no lookaround or backreferences.";
    throw usageError(`The pattern ${quote(pattern)} of ${name} is not valid (${messageOf(error)}). ${remedy}`);
  }
}

const optionsOf = (term: Term | undefined, name: string) => (term ? quotedText(term, name, "its options") : "");

interface Search {
  readonly regex: RE2JS;
  /** The groups that its result needs. */
  readonly groups: readonly number[];
  /** Computes the rows that are fit for the kernel, which is ready to run the pattern. */
  inKernel(scope: Scope, text: BytesVector): PlainVector;
  /** The same for any text. */
  byLibrary(text: string): Value;
}

function searching(type: DataType, subject: Term, name: string, { regex, groups, inKernel, byLibrary }: Search): Term {
  let laidOut: { readonly program: PatternProgram | undefined } | undefined;
  return strict<BytesVector>(type, [textOf(subject, name)], (scope, [text], outcome) => {
    const { length } = text;
    const slowly = (rows: readonly number[]) =>
      vectorOf(
        scope,
        type,
        rows.map((row) => (outcome.has(row) ? byLibrary(valueAt(text, row) as string) : null)),
      ) as PlainVector;
    laidOut ??= { program: layOutPattern(regex, groups, MOST_INSTRUCTIONS[type === BOOL ? "test" : "rewrite"]) };
    const { program } = laidOut;
    if (!program) return slowly([...sequence(scope, length)]);

    const unfit = scope.allocate(Uint8Array, length);
    const longest = kernelsOf(scope).markUnfitRows(textsAt(scope, text), length, program.mostBytes, unfit.byteOffset);
    const cells = program.marks * (1 + longest);
    const [tried, frames] = [scope.allocate(Uint8Array, Math.ceil(cells / 8)), scope.allocate(Int32Array, 2 * cells)];
    kernelsOf(scope).usePattern(address(scope, program.words), unfit.byteOffset, tried.byteOffset, frames.byteOffset);
    const results = inKernel(scope, text);
    const left = [...nonZeroRows(scope, unfit)];
    if (left.length === 0) return results;
    const picks = sequence(scope, length);
    for (const [at, row] of left.entries()) picks[row] = length + at;
    return take(scope, concat(scope, [results, slowly(left)]), picks);
  });
}

const matching = (test: "test" | "testExact") =>
  rule(2, 3, ([subject, pattern, options], name) => {
    const regex = compile(pattern, optionsOf(options, name), name);
    return searching(BOOL, subject, name, {
      regex,
      groups: [],
      inKernel: (scope, text) =>
        filled(scope, BOOL, text.length, (out) =>
          kernelsOf(scope).matchPatterns(textsAt(scope, text), text.length, +(test === "testExact"), out),
        ),
      byLibrary: (text) => regex[test](text),
    });
  });

/** Text that stands for itself, and the numbers of groups. */
type Template = readonly (string | number)[];

const groupsIn = (template: Template): number[] => template.filter((piece) => typeof piece === "number");

/** Puts the template in the place of matches. `mode` says of which, and whether the rest of the text stays. */
function rewrite(scope: Scope, text: BytesVector, template: Template, mode: "extract" | "first" | "all"): BytesVector {
  const literals = template.map((piece) => (typeof piece === "string" ? piece : ""));
  const groups = Int32Array.from(template, (piece) => (typeof piece === "number" ? piece : -1));
  const pieces = [textsAt(scope, vectorOf(scope, STRING, literals) as BytesVector), address(scope, groups)] as const;
  for (let room = sizeOf(text); ; ) {
    let size = 0;
    const written = writtenText(scope, text.length, room, (result) => {
      const how = [template.length, +(mode !== "extract"), +(mode === "all"), room, result] as const;
      size = kernelsOf(scope).rewriteMatches(textsAt(scope, text), text.length, ...pieces, ...how);
    });
    if (size <= room) return written;
    room = size;
  }
}

const extract = rule(2, 4, ([subject, pattern, ...rest], name) => {
  const [number, options] = typeof rest[0]?.literal === "string" && rest.length === 1 ? [undefined, rest[0]] : rest;
  const regex = compile(pattern, optionsOf(options, name), name);
  const group = number ? number.literal : 0;
  if (typeof group !== "number" || !Number.isInteger(group) || group < 0 || group > 9)
    throw usageError(`${name} needs the number of a group, from 0 to 9, the same for every row.`);
  return searching(STRING, subject, name, {
    regex,
    groups: [group],
    inKernel: (scope, text) => rewrite(scope, text, [group], "extract"),
    byLibrary(text) {
      const matcher = regex.matcher(text);
      return (group <= regex.groupCount() && matcher.find() && matcher.group(group)) || "";
    },
  });
});

function parseReplacement(text: string, groups: number): Template {
  return [...text.matchAll(/\\(.?)|[^\\]+/gs)].map(([piece, escaped]) => {
    if (escaped === undefined || escaped === "\\") return escaped ?? piece;
    if (/\d/.test(escaped) && Number(escaped) <= groups) return Number(escaped);
    throw usageError(
      `The replacement cannot have ${piece}. Write \\0 to \\${Math.min(9, groups)} for a group, or \\\\ for a backslash.`,
    );
  });
}

const replace = rule(3, 4, ([subject, pattern, replacement, given], name) => {
  const options = optionsOf(given, name);
  const regex = compile(pattern, options, name, `${OPTIONS}g`);
  const pieces = parseReplacement(quotedText(replacement, name, "a replacement"), regex.groupCount());
  const mode = options.includes("g") ? "all" : "first";
  function byLibrary(text: string): string {
    const matcher = regex.matcher(text);
    let [result, done] = ["", -1];
    while ((done < 0 || mode === "all") && matcher.find()) {
      // As in RE2, nothing is not matched straight after a match.
      if (matcher.end() === done) continue;
      result += text.slice(Math.max(0, done), matcher.start());
      for (const piece of pieces) result += typeof piece === "string" ? piece : (matcher.group(piece) ?? "");
      done = matcher.end();
    }
    return result + text.slice(Math.max(0, done));
  }
  const inKernel = (scope: Scope, text: BytesVector) => rewrite(scope, text, pieces, mode);
  return searching(STRING, subject, name, { regex, groups: groupsIn(pieces), inKernel, byLibrary });
});

export const REGEX: Rules = {
  regexp_matches: matching("test"),
  regexp_full_match: matching("testExact"),
  regexp_extract: extract,
  regexp_replace: replace,
};
