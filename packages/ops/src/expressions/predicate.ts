// Tells from statistics whether a condition can be true. It has no rules of its own for comparing values: it
// evaluates parts of the condition on a column's bounds, so that it cannot disagree with the rows.
import {
  isFloat,
  isInteger,
  MillraceError,
  type PlainVector,
  type Schema,
  type Scope,
  typeName,
  usageError,
  type Value,
  valueAt,
  vectorOf,
} from "@millrace/core";
import { GraphState } from "../graph/graph-state.ts";
import type { Column } from "../graph/nodes.ts";
import { ColumnSet } from "../spec/selectors.ts";
import { checkSyntax, type Expression } from "./check.ts";
import { isTemporal } from "./conversions.ts";
import { columnFinder } from "./index.ts";
import { parse, type Syntax } from "./parse.ts";

/** What is known of one column in some rows, such as a file or a row group. */
export type ColumnBounds =
  /** Every row has this value, which may be null. */
  | { readonly constant: Value }
  /** No value lies outside `range`, though none need be at its ends. Text may be given as bytes. */
  | { readonly range?: readonly [min: Value, max: Value]; readonly hasNulls: boolean };

/** Undefined for a column of which nothing is known. */
export type BoundsOf = (column: string) => ColumnBounds | undefined;

/** Of which of the rows a condition is true. `some` is the answer in any doubt. */
export type Verdict = "none" | "some" | "all";

// The results that a condition may have, as a set of bits.
const [FALSE, UNKNOWN, TRUE] = [1, 2, 4];
const ANY = FALSE | UNKNOWN | TRUE;
type Outcomes = (scope: Scope, bounds: BoundsOf) => number;

/** Longer lists would cost more to test against each row group than reading it does. */
const MOST_LISTED = 1000;
const ORDERINGS = ["<", "<=", ">", ">="];
/** Functions that never decrease as their last argument grows. */
const MONOTONIC = ["year", "epoch", "epoch_ms", "to_timestamp", "date_trunc"];

const negated = (set: number) => (set & UNKNOWN) | (set & TRUE ? FALSE : 0) | (set & FALSE ? TRUE : 0);

/** In the order of the bits, AND is the lesser of two results and OR the greater. */
function combined(left: number, right: number, pick: (a: number, b: number) => number): number {
  const members = (set: number) => [FALSE, UNKNOWN, TRUE].filter((bit) => set & bit);
  return members(left).reduce((all, a) => members(right).reduce((some, b) => some | pick(a, b), all), 0);
}

const joined =
  (parts: readonly Outcomes[], pick: (a: number, b: number) => number): Outcomes =>
  (scope, bounds) =>
    parts.map((part) => part(scope, bounds)).reduce((a, b) => combined(a, b, pick));

/** The result for one row. An error leaves it open, so that the rows raise it. */
function outcomeFor(scope: Scope, { term, columns }: Expression, values: readonly Value[]): number {
  if (values.some(Number.isNaN)) return ANY;
  using temporary = scope.fork();
  try {
    const vectors = columns.map(({ type }, at) => vectorOf(temporary, type, [values[at]]) as PlainVector);
    const result = valueAt(term.evaluate({ scope: temporary, rows: 1, columns: vectors, live: null }), 0);
    return result === null ? UNKNOWN : result ? TRUE : FALSE;
  } catch (error) {
    if (error instanceof MillraceError) return ANY;
    throw error;
  }
}

/** A checked condition on the columns of a table. */
export class Predicate {
  readonly text: string;
  /** The names of the columns that it reads. */
  readonly columns: readonly string[];
  readonly #find: (name: string) => Column;
  readonly #outcomes: Outcomes;

  constructor(text: string, schema: Schema) {
    const state = new GraphState({ fitted: {} });
    const set = new ColumnSet(schema.map((column) => state.source(column)));
    this.text = text;
    this.#find = columnFinder({ columns: set.all, column: (name) => set.named(name) });
    const tree = parse(text);
    const { term, columns } = this.#check(tree);
    if (term.type.kind !== "bool" && term.type.kind !== "null")
      throw usageError(`It must be a condition, such as "price > 0", but it gives ${typeName(term.type)}.`);
    this.columns = columns.map(({ name }) => name);
    this.#outcomes = this.#plan(tree);
  }

  judge(scope: Scope, bounds: BoundsOf): Verdict {
    const outcomes = this.#outcomes(scope, bounds);
    return outcomes === TRUE ? "all" : outcomes & TRUE ? "some" : "none";
  }

  #check(tree: Syntax): Expression {
    return checkSyntax(this.text, tree, this.#find);
  }

  #plan(tree: Syntax): Outcomes {
    const [name, operands] = tree.kind === "call" ? [tree.name, tree.operands] : ["", []];
    if (name === "AND" || name === "OR")
      return joined(
        operands.map((operand) => this.#plan(operand)),
        name === "AND" ? Math.min : Math.max,
      );
    if (name === "NOT" || name === "IS TRUE") {
      const inner = this.#plan(operands[0]);
      const change = name === "NOT" ? negated : (set: number) => (set & TRUE) | (set & ~TRUE ? FALSE : 0);
      return (scope, bounds) => change(inner(scope, bounds));
    }
    const expression = this.#check(tree);
    const byRange = tree.kind === "call" ? this.#planRange(tree, expression) : undefined;
    return (scope, bounds) => {
      const known = expression.columns.map((column) => bounds(column.name));
      const constants = known.flatMap((each) => (each && "constant" in each ? [each.constant] : []));
      if (constants.length === known.length) return outcomeFor(scope, expression, constants);
      return byRange?.(scope, bounds) ?? ANY;
    };
  }

  /** For a comparison of one column with constants. */
  #planRange(tree: Syntax & { kind: "call" }, expression: Expression): Outcomes | undefined {
    const { name, operands } = tree;
    const varying = operands.filter((operand) => this.#check(operand).columns.length > 0);
    if (varying.length !== 1 || !this.#isMonotonic(varying[0])) return undefined;
    const [column] = expression.columns;
    const boundsIn = (bounds: BoundsOf) =>
      bounds(column.name) as Exclude<ColumnBounds, { constant: Value }> | undefined;
    // NaN is missing, but statistics do not count it so.
    const hasNulls = (bounds: BoundsOf) => isFloat(column.type) || (boundsIn(bounds)?.hasNulls ?? true);
    if (name === "IS NULL")
      return operands[0].kind === "column" ? (_, bounds) => FALSE | (hasNulls(bounds) ? TRUE : 0) : undefined;
    if (ORDERINGS.includes(name)) {
      return (scope, bounds) => {
        const [low, high] = boundsIn(bounds)?.range?.map((end) => outcomeFor(scope, expression, [end])) ?? [ANY, ANY];
        return (low | high) & UNKNOWN ? ANY : low | high | (hasNulls(bounds) ? UNKNOWN : 0);
      };
    }
    const [subject, ...others] = operands;
    const order = (sign: string, other: Syntax) => this.#plan({ ...tree, name: sign, operands: [subject, other] });
    const between = (low: Syntax, high: Syntax) => joined([order(">=", low), order("<=", high)], Math.min);
    if (name === "=" || name === "==") return between(others[0], others[0]);
    if (name === "!=" || name === "<>") return joined([order("<", others[0]), order(">", others[0])], Math.max);
    if (varying[0] !== subject || others.length > MOST_LISTED || !this.#areAlike(others)) return undefined;
    if (name === "BETWEEN") return between(others[0], others[1]);
    const listed = name === "IN" ? others.map((item) => between(item, item)) : undefined;
    return listed && joined(listed, Math.max);
  }

  /** Constants of several types are compared in one that they share, which a pair by itself might not choose. */
  #areAlike(constants: readonly Syntax[]): boolean {
    const types = constants.map((constant) => this.#check(constant).term.type);
    return new Set(types.map((type) => (isInteger(type) ? "integer" : typeName(type)))).size === 1;
  }

  #isMonotonic(tree: Syntax): boolean {
    if (tree.kind === "column") return true;
    if (tree.kind === "cast") {
      const isBetweenTimes = [tree, tree.operands[0]].every((each) => isTemporal(this.#check(each).term.type));
      return isBetweenTimes && !tree.lenient && this.#isMonotonic(tree.operands[0]);
    }
    return tree.kind === "call" && MONOTONIC.includes(tree.name) && this.#isMonotonic(tree.operands.at(-1)!);
  }
}
