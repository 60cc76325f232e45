import { quote } from "@millrace/core";
import { syntaxError } from "./source.ts";

export interface Token {
  /** A `word` is a keyword or a bare name. A `name` was in double quotes. */
  readonly kind: "number" | "string" | "name" | "word" | "symbol" | "end";
  /** Without its quotes. */
  readonly text: string;
  readonly at: number;
}

const PATTERNS = [
  [undefined, /\s+|--[^\n]*|\/\*.*?\*\//sy],
  ["number", /(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?(?![\w.])/iy],
  ["string", /'[^']*(?:''[^']*)*'/y],
  ["name", /"[^"]*(?:""[^"]*)*"/y],
  ["word", /[\p{L}_][\p{L}\p{M}\p{N}_$]*/uy],
  ["symbol", /<=|>=|<>|!=|==|\|\||\/\/|\*\*|::|[-+*/%^<>=(),.[\]]/y],
] as const;

const HINTS = new Map([
  ["'", "This string has no closing quote."],
  ['"', "This name has no closing quote."],
  ["&", "Write AND."],
  ["|", "Write OR."],
  ["!", "Write NOT."],
]);

function tokenAt(source: string, at: number) {
  for (const [kind, pattern] of PATTERNS) {
    pattern.lastIndex = at;
    const [text] = pattern.exec(source) ?? [];
    if (text) return { kind, text };
  }
  const hint = HINTS.get(source[at]) ?? 'A column with an unusual name goes in "double quotes".';
  throw syntaxError(`${quote(source[at])} cannot be read here. ${hint}`, source, at);
}

export function tokenise(source: string): Token[] {
  const tokens: Token[] = [];
  for (let at = 0; at < source.length; ) {
    const { kind, text } = tokenAt(source, at);
    const quoted = kind === "string" || kind === "name";
    if (kind) tokens.push({ kind, at, text: quoted ? text.slice(1, -1).replaceAll(text[0] + text[0], text[0]) : text });
    at += text.length;
  }
  return [...tokens, { kind: "end", text: "", at: source.length }];
}
