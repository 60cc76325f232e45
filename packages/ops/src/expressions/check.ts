import {
  BOOL,
  type DataType,
  FLOAT64,
  INT32,
  INT64,
  parseValue,
  quote,
  STRING,
  suggest,
  usageError,
} from "@millrace/core";
import type { Column } from "../graph/nodes.ts";
import { ARITHMETIC } from "./arithmetic.ts";
import { cast, typeNamed } from "./casts.ts";
import { COMPARISONS } from "./comparisons.ts";
import { CONDITIONS } from "./conditions.ts";
import { parse, type Syntax } from "./parse.ts";
import { pointAt } from "./source.ts";
import { ANY_NUMBER, constant, type Term } from "./term.ts";
import { TEXT } from "./text.ts";
import { TIME } from "./time.ts";

const RULES = new Map(Object.entries({ ...ARITHMETIC, ...COMPARISONS, ...CONDITIONS, ...TEXT, ...TIME }));
const INTEGER_LITERALS: readonly DataType[] = [INT32, INT64, { kind: "uint64" }];

/** An expression whose names and types have been checked. */
export interface Expression {
  readonly term: Term;
  /** The columns that it reads, in the order that a frame holds them. */
  readonly columns: readonly Column[];
  /** The number of its parts, each of which needs memory for every row. */
  readonly size: number;
}

function numberLiteral(text: string): Term {
  const type = INTEGER_LITERALS.find((candidate) => parseValue(candidate, text) !== undefined);
  return type ? constant(type, parseValue(type, text)!) : constant(FLOAT64, Number(text));
}

function call(name: string, operands: readonly Term[]): Term {
  const rule = RULES.get(name);
  const functions = () => [...RULES.keys()].filter((known) => /^[a-z]/.test(known));
  if (!rule) throw usageError(`There is no function ${quote(name)}. ${suggest(name, functions())}`);
  const [least, most] = rule.arity;
  if (operands.length >= least && operands.length <= most) return rule.plan(operands, name);
  const wanted = least === most ? least : `${least} or ${most === ANY_NUMBER ? "more" : most}`;
  throw usageError(`${name} takes ${wanted} argument${most === 1 ? "" : "s"}, not ${operands.length}.`);
}

/** Parses an expression, and checks it against the types of the columns that `find` gives for its names. */
export const checkTypes = (text: string, find: (name: string) => Column): Expression =>
  checkSyntax(text, parse(text), find);

/** As `checkTypes`, for any part of the tree that `text` was parsed into. */
export function checkSyntax(text: string, tree: Syntax, find: (name: string) => Column): Expression {
  const columns: Column[] = [];
  let size = 0;

  function termOf(syntax: Syntax): Term {
    switch (syntax.kind) {
      case "number":
        return numberLiteral(syntax.text);
      case "string":
        return constant(STRING, syntax.text);
      case "constant":
        return constant(syntax.value === null ? { kind: "null" } : BOOL, syntax.value);
      case "column": {
        const column = find(syntax.text);
        if (!columns.some(({ slot }) => slot === column.slot)) columns.push(column);
        const at = columns.findIndex(({ slot }) => slot === column.slot);
        return { type: column.type, evaluate: (frame) => frame.columns[at] };
      }
      case "cast":
        // What has been cast is no longer a literal that takes any type.
        return { ...cast(check(syntax.operands[0]), typeNamed(syntax.type), syntax.lenient), literal: undefined };
      case "call":
        return call(syntax.name, syntax.operands.map(check));
    }
  }

  function check(syntax: Syntax): Term {
    size++;
    const pointing = <Input, Output>(work: (input: Input) => Output, input: Input): Output => {
      try {
        return work(input);
      } catch (error) {
        throw pointAt(error, text, syntax.at);
      }
    };
    const term = pointing(termOf, syntax);
    return "operands" in syntax ? { ...term, evaluate: (frame) => pointing(term.evaluate, frame) } : term;
  }

  const term = check(tree);
  return { term, columns, size };
}
