// SQL's scalar expressions, with DuckDB's precedence. Operators and CASE become calls, with names in capitals
// or symbols, so that they cannot be mistaken for the functions that users name.
import { quote } from "@millrace/core";
import { findUnit } from "./intervals.ts";
import { syntaxError } from "./source.ts";
import { type Token, tokenise } from "./tokens.ts";

export type Syntax = { readonly at: number; readonly depth: number } & (
  | { readonly kind: "number" | "string" | "column"; readonly text: string }
  | { readonly kind: "constant"; readonly value: boolean | null }
  | { readonly kind: "call"; readonly name: string; readonly operands: readonly Syntax[] }
  | { readonly kind: "cast"; readonly type: string; readonly lenient: boolean; readonly operands: readonly [Syntax] }
);

const MOST_DEPTH = 500;
const LEVELS = [
  ["OR"],
  ["AND"],
  ["NOT"],
  ["IS"],
  ["=", "==", "!=", "<>", "<", "<=", ">", ">="],
  ["BETWEEN", "IN", "LIKE", "ILIKE"],
  ["||"],
  ["+", "-"],
  ["*", "/", "//", "%"],
  ["^", "**"],
  ["AT"],
  ["unary"],
  ["::", "[", "."],
];
const POWER = new Map(LEVELS.flatMap((names, level) => names.map((name) => [name, level + 1] as const)));
const CONSTANTS = new Map([
  ["TRUE", true],
  ["FALSE", false],
  ["NULL", null],
]);
const RESERVED = new Set(["AND", "OR", "IS", "IN", "BETWEEN", "WHEN", "THEN", "ELSE", "END", "AS", "FROM", "SELECT"]);

class Parser {
  readonly #source: string;
  readonly #tokens: readonly Token[];
  #next = 0;
  #nesting = 0;

  constructor(source: string) {
    this.#source = source;
    this.#tokens = tokenise(source);
  }

  whole(): Syntax {
    const tree = this.#expression();
    if (this.#token.kind !== "end") throw this.#expected("an operator");
    return tree;
  }

  get #token(): Token {
    return this.#tokens[this.#next];
  }

  /** The keyword or symbol that is this far ahead. */
  #peek(ahead = 0): string {
    const token = this.#tokens[this.#next + ahead];
    return token?.kind === "word" || token?.kind === "symbol" ? token.text.toUpperCase() : "";
  }

  #accept(word: string): boolean {
    const found = this.#peek() === word;
    if (found) this.#next++;
    return found;
  }

  #expect(word: string): void {
    if (!this.#accept(word)) throw this.#expected(quote(word));
  }

  #expected(what: string): unknown {
    const { kind, text, at } = this.#token;
    return syntaxError(
      `Expected ${what}, but ${kind === "end" ? "the expression ends" : `found ${quote(text)}`}.`,
      this.#source,
      at,
    );
  }

  #checkDepth(depth: number, at: number): number {
    if (depth <= MOST_DEPTH) return depth;
    throw syntaxError(`The expression is nested more than ${MOST_DEPTH} deep. Split it into steps.`, this.#source, at);
  }

  #call(name: string, at: number, operands: readonly Syntax[]): Syntax {
    const depth = operands.reduce((most, operand) => Math.max(most, operand.depth), 0) + 1;
    return { kind: "call", name, at, operands, depth: this.#checkDepth(depth, at) };
  }

  #cast(operand: Syntax, { text: type, at }: Token, lenient = false): Syntax {
    return { kind: "cast", type, lenient, at, operands: [operand], depth: this.#checkDepth(operand.depth + 1, at) };
  }

  /** An expression whose operators all bind more tightly than `above`. */
  #expression(above = 0): Syntax {
    this.#checkDepth(++this.#nesting, this.#token.at);
    let left = this.#operand();
    for (;;) {
      const negated = this.#peek() === "NOT" && POWER.get(this.#peek(1)) === POWER.get("IN");
      const name = this.#peek(+negated);
      const { at } = this.#token;
      if (name === "NOT" || (POWER.get(name) ?? 0) <= above) break;
      this.#next += 1 + +negated;
      left = this.#infix(left, name, at);
      if (negated) left = this.#call("NOT", at, [left]);
    }
    this.#nesting--;
    return left;
  }

  #infix(left: Syntax, name: string, at: number): Syntax {
    const right = () => this.#expression(POWER.get(name));
    if (name === "::") return this.#cast(left, this.#typeName());
    if (name === ".") return this.#call(name, at, [left, this.#word("a field's name")]);
    if (name === "[") {
      const position = this.#expression();
      this.#expect("]");
      return this.#call("[]", at, [left, position]);
    }
    if (name === "AT") {
      this.#expect("TIME");
      this.#expect("ZONE");
      return this.#call("AT TIME ZONE", at, [left, right()]);
    }
    if (name === "IS") {
      const negated = this.#accept("NOT");
      if (!CONSTANTS.has(this.#peek())) throw this.#expected("NULL, TRUE or FALSE");
      const test = this.#call(`IS ${this.#peek()}`, at, [left]);
      this.#next++;
      return negated ? this.#call("NOT", at, [test]) : test;
    }
    if (name === "IN") {
      this.#expect("(");
      return this.#call(name, at, [left, ...this.#list()]);
    }
    const operands = [left, right()];
    if (name === "BETWEEN") this.#expect("AND");
    if (name === "BETWEEN" || (name.endsWith("LIKE") && this.#accept("ESCAPE"))) operands.push(right());
    return this.#call(name, at, operands);
  }

  /** Up to the closing bracket. FROM and FOR may stand for the commas of `substring`. */
  #list(separators = [","]): Syntax[] {
    const items = [this.#expression()];
    while (separators.some((separator) => this.#accept(separator))) items.push(this.#expression());
    this.#expect(")");
    return items;
  }

  #typeName(): Token {
    const token = this.#token;
    if (token.kind !== "word") throw this.#expected("a type");
    this.#next++;
    if (token.text.toUpperCase() === "DOUBLE") this.#accept("PRECISION");
    if (token.text.toUpperCase() !== "TIMESTAMP" || !this.#accept("WITH")) return token;
    this.#expect("TIME");
    this.#expect("ZONE");
    return { ...token, text: "TIMESTAMPTZ" };
  }

  /** A name that stands for itself, and not for a column. */
  #word(what: string): Syntax {
    const { kind, text, at } = this.#token;
    if (kind !== "word" && kind !== "name" && kind !== "string") throw this.#expected(what);
    this.#next++;
    return { kind: "string", text, at, depth: 1 };
  }

  #interval(at: number): Syntax {
    const amount = this.#operand();
    if (amount.kind === "string" && !findUnit(this.#peek())) return this.#call("INTERVAL", at, [amount]);
    return this.#call("INTERVAL", at, [amount, this.#word("a unit of time")]);
  }

  #extract(at: number): Syntax {
    const part = this.#word("a part of a time");
    this.#expect("FROM");
    return this.#call("extract", at, [part, this.#bracketed()]);
  }

  #operand(): Syntax {
    const [token, word] = [this.#token, this.#peek()];
    const { kind, text, at } = token;
    if (kind === "end" || RESERVED.has(word) || (kind === "symbol" && !"(+-".includes(text)))
      throw this.#expected('a value or a column (in "double quotes" if its name is a keyword)');
    this.#next++;
    if (kind === "number" || kind === "string") return { kind, text, at, depth: 1 };
    if (kind === "symbol") return text === "(" ? this.#bracketed() : this.#signed(token);
    if (word === "NOT") return this.#call(word, at, [this.#expression(POWER.get(word))]);
    if (word === "CASE") return this.#case(at);
    if (CONSTANTS.has(word)) return { kind: "constant", value: CONSTANTS.get(word)!, at, depth: 1 };
    if (word === "INTERVAL" && (["string", "number"].includes(this.#token.kind) || this.#peek() === "("))
      return this.#interval(at);
    if (kind === "word" && this.#token.kind === "string") return this.#cast(this.#operand(), token);
    if (kind === "name" || !this.#accept("(")) return { kind: "column", text, at, depth: 1 };
    if (word === "EXTRACT") return this.#extract(at);
    if (word === "CAST" || word === "TRY_CAST") {
      const operand = this.#expression();
      this.#expect("AS");
      const cast = this.#cast(operand, this.#typeName(), word === "TRY_CAST");
      this.#expect(")");
      return cast;
    }
    const operands = this.#accept(")") ? [] : this.#list(word === "SUBSTRING" ? [",", "FROM", "FOR"] : undefined);
    return this.#call(text.toLowerCase(), at, operands);
  }

  #bracketed(): Syntax {
    const inner = this.#expression();
    this.#expect(")");
    return inner;
  }

  #signed({ text: sign, at }: Token): Syntax {
    const operand = this.#expression(POWER.get("unary"));
    if (operand.kind !== "number") return this.#call(`UNARY ${sign}`, at, [operand]);
    // The sign is part of a number, so that the least int64 can be written.
    return { ...operand, at, text: sign === "+" ? operand.text : `-${operand.text}`.replace("--", "") };
  }

  /** The operands are conditions and results in turn, then the result for no match. */
  #case(at: number): Syntax {
    const subject = this.#peek() === "WHEN" ? [] : [this.#expression()];
    const operands: Syntax[] = [];
    do {
      this.#expect("WHEN");
      operands.push(this.#expression());
      this.#expect("THEN");
      operands.push(this.#expression());
    } while (this.#peek() === "WHEN");
    operands.push(this.#accept("ELSE") ? this.#expression() : { kind: "constant", value: null, at, depth: 1 });
    this.#expect("END");
    return this.#call(subject.length > 0 ? "CASE OF" : "CASE", at, [...subject, ...operands]);
  }
}

export const parse = (source: string): Syntax => new Parser(source).whole();
