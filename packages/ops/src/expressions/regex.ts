// Regular expressions with RE2's syntax, which take time in proportion to the text whatever the pattern.
import {
  BOOL,
  type BytesVector,
  type DataType,
  messageOf,
  type PlainVector,
  quote,
  STRING,
  usageError,
  type Value,
  valueAt,
  vectorOf,
} from "@millrace/core";
import type { RE2JS } from "re2js";
import { regexLibrary } from "#regex-library";
import { textOf } from "./casts.ts";
import { quotedText, type Rules, rule, strict, type Term } from "./term.ts";

const OPTIONS = "cilmnps";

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

const eachText = (type: DataType, subject: Term, name: string, apply: (text: string) => Value) =>
  strict<BytesVector>(type, [textOf(subject, name)], (scope, [vector], outcome) => {
    const results = Array.from({ length: outcome.rows }, (_, row) =>
      outcome.has(row) ? apply(valueAt(vector, row) as string) : null,
    );
    return vectorOf(scope, type, results) as PlainVector;
  });

const matching = (test: "test" | "testExact") =>
  rule(2, 3, ([subject, pattern, options], name) => {
    const regex = compile(pattern, optionsOf(options, name), name);
    return eachText(BOOL, subject, name, (text) => regex[test](text));
  });

const extract = rule(2, 4, ([subject, pattern, ...rest], name) => {
  const [number, options] = typeof rest[0]?.literal === "string" && rest.length === 1 ? [undefined, rest[0]] : rest;
  const regex = compile(pattern, optionsOf(options, name), name);
  const group = number ? number.literal : 0;
  if (typeof group !== "number" || !Number.isInteger(group) || group < 0 || group > 9)
    throw usageError(`${name} needs the number of a group, from 0 to 9, the same for every row.`);
  return eachText(STRING, subject, name, (text) => {
    const matcher = regex.matcher(text);
    return (group <= regex.groupCount() && matcher.find() && matcher.group(group)) || "";
  });
});

/** Text that stands for itself, and the numbers of groups. */
function parseReplacement(text: string, groups: number): (string | number)[] {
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
  return eachText(STRING, subject, name, (text) => {
    const matcher = regex.matcher(text);
    let [result, done] = ["", -1];
    while ((done < 0 || options.includes("g")) && matcher.find()) {
      // As in RE2, nothing is not matched straight after a match.
      if (matcher.end() === done) continue;
      result += text.slice(Math.max(0, done), matcher.start());
      for (const piece of pieces) result += typeof piece === "string" ? piece : (matcher.group(piece) ?? "");
      done = matcher.end();
    }
    return result + text.slice(Math.max(0, done));
  });
});

export const REGEX: Rules = {
  regexp_matches: matching("test"),
  regexp_full_match: matching("testExact"),
  regexp_extract: extract,
  regexp_replace: replace,
};
