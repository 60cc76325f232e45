import {
  BOOL,
  type DataType,
  FLOAT64,
  INT32,
  INT64,
  MillraceError,
  nearestName,
  parseValue,
  quote,
  STRING,
  usageError,
} from "@millrace/core";
import type { Column } from "../graph/nodes.ts";
import { ARITHMETIC } from "./arithmetic.ts";
import { cast, typeNamed } from "./casts.ts";
import { COMPARISONS } from "./comparisons.ts";
import { CONDITIONS } from "./conditions.ts";
import { INTERVALS, refuseMonths } from "./intervals.ts";
import { elementAt, fieldOf, LISTS } from "./lists.ts";
import { parse, type Syntax } from "./parse.ts";
import { REGEX } from "./regex.ts";
import { pointAt } from "./source.ts";
import { ANY_NUMBER, constant, rule, type Term } from "./term.ts";
import { substring, TEXT } from "./text.ts";
import { TIME } from "./time.ts";
import { TIME_FORMATS } from "./time-formats.ts";

const subscript = rule(2, 2, ([parent, key], name) => {
  if (parent.type.kind === "struct") return fieldOf(parent, key, name);
  return parent.type.kind === "string"
    ? substring.plan([parent, key, constant(INT32, 1)], name)
    : elementAt(parent, key, name);
});

const RULES = new Map(
  [ARITHMETIC, COMPARISONS, CONDITIONS, TEXT, REGEX, TIME, TIME_FORMATS, INTERVALS, LISTS, { "[]": subscript }].flatMap(
    (rules) => Object.entries(rules),
  ),
);
const TAKE_MONTHS = ["+", "-", "*", "UNARY -"];
const INTEGER_LITERALS: readonly DataType[] = [INT32, INT64, { kind: "uint64" }];

/** An expression whose names and types have been checked. */
export interface Expression {
  readonly term: Term;
  /** The columns that it reads, in the order that a batch holds them. */
  readonly columns: readonly Column[];
  /** One more than the number of its operations, each of which needs memory for every row. */
  readonly size: number;
}

function numberLiteral(text: string): Term {
  const type = INTEGER_LITERALS.find((candidate) => parseValue(candidate, text) !== undefined);
  return type ? constant(type, parseValue(type, text)!) : constant(FLOAT64, Number(text));
}

function call(name: string, operands: readonly Term[]): Term {
  const found = RULES.get(name);
  const functions = () => [...RULES.keys()].filter((known) => /^[a-z]/.test(known));
  if (!found)
    throw usageError(`There is no function ${quote(name)}. Did you mean ${quote(nearestName(name, functions()))}?`);
  const [least, most] = found.arity;
  if (!TAKE_MONTHS.includes(name)) operands.forEach(refuseMonths);
  if (operands.length >= least && operands.length <= most) return found.plan(operands, name);
  const wanted =
    least === most
      ? least
      : `${least} ${most === ANY_NUMBER ? "or more" : most > least + 1 ? `to ${most}` : `or ${most}`}`;
  throw usageError(`${name} takes ${wanted} argument${most === 1 ? "" : "s"}, not ${operands.length}.`);
}

/** The name that `a.b.c` spells. */
function dottedName(syntax: Syntax): string | undefined {
  if (syntax.kind === "column") return syntax.text;
  if (syntax.kind !== "call" || syntax.name !== ".") return undefined;
  const [parent, field] = syntax.operands;
  const start = dottedName(parent);
  return start === undefined || field.kind !== "string" ? undefined : `${start}.${field.text}`;
}

function castOf(term: Term, type: DataType, lenient: boolean): Term {
  if (term.interval) throw usageError("An interval cannot be cast. epoch(interval) gives its seconds as a number.");
  // What has been cast is no longer a literal that takes any type.
  return { ...cast(term, type, lenient), literal: undefined };
}

/** Parses an expression, and checks it against the types of the columns that `find` gives for its names. */
export const checkTypes = (text: string, find: (name: string) => Column): Expression =>
  checkSyntax(text, parse(text), find);

/** As `checkTypes`, for any part of the tree that `text` was parsed into. */
export function checkSyntax(text: string, tree: Syntax, find: (name: string) => Column): Expression {
  const columns: Column[] = [];
  let size = 1;

  function reading(column: Column): Term {
    if (!columns.some(({ slot }) => slot === column.slot)) columns.push(column);
    const at = columns.findIndex(({ slot }) => slot === column.slot);
    return { type: column.type, evaluate: (batch) => batch.columns[at] };
  }

  /** A column whose name has dots comes before a struct's field. */
  function dottedColumn(syntax: Syntax): Term | undefined {
    const name = dottedName(syntax);
    try {
      return name === undefined ? undefined : reading(find(name));
    } catch (error) {
      if (error instanceof MillraceError) return undefined;
      throw error;
    }
  }

  function termOf(syntax: Syntax): Term {
    switch (syntax.kind) {
      case "number":
        return numberLiteral(syntax.text);
      case "string":
        return constant(STRING, syntax.text);
      case "constant":
        return constant(syntax.value === null ? { kind: "null" } : BOOL, syntax.value);
      case "column":
        return reading(find(syntax.text));
      case "cast":
        return castOf(check(syntax.operands[0]), typeNamed(syntax.type), syntax.lenient);
      case "call":
        return dottedColumn(syntax) ?? call(syntax.name, syntax.operands.map(check));
    }
  }

  function check(syntax: Syntax): Term {
    // A column is there already, and a constant is nearly always one row.
    if ("operands" in syntax) size++;
    const pointing = <Input, Output>(work: (input: Input) => Output, input: Input): Output => {
      try {
        return work(input);
      } catch (error) {
        throw pointAt(error, text, syntax.at);
      }
    };
    const term = pointing(termOf, syntax);
    return "operands" in syntax ? { ...term, evaluate: (batch) => pointing(term.evaluate, batch) } : term;
  }

  const term = check(tree);
  refuseMonths(term);
  return { term, columns, size };
}
