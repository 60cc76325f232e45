import { isNumber, isNumeric, listNames, quote, suggest, usageError } from "@millrace/core";
import { fieldAt, fieldPaths } from "../graph/fields.ts";
import { fittedColumnType } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { isRest, type Selector, type SingleSelector } from "./spec.ts";

const MOST_IN_RANGE = 1_000_000;

/** The names that `C1..C26` or `x01..x12` stands for, or undefined if the text is not a range. */
export function expandRange(text: string): string[] | undefined {
  const [from, to, ...rest] = text.split("..").map((end) => /^(|.*\D)(\d{1,9})(\D*)$/s.exec(end));
  if (!from || !to || rest.length > 0 || from[1] !== to[1] || from[3] !== to[3]) return undefined;
  const [first, last] = [Number(from[2]), Number(to[2])];
  if (last < first) throw usageError(`The range ${quote(text)} runs backwards.`);
  if (last - first >= MOST_IN_RANGE) throw usageError(`The range ${quote(text)} has more than ${MOST_IN_RANGE} names.`);
  return Array.from(
    { length: last - first + 1 },
    (_, at) => `${from[1]}${String(first + at).padStart(from[2].length, "0")}${from[3]}`,
  );
}

/** Only `*` is special, so that names with brackets or dots need no escaping. */
function matchesGlob(parts: readonly string[], name: string): boolean {
  let at = parts[0].length;
  for (const part of parts.slice(1, -1)) {
    at = name.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return name.startsWith(parts[0]) && name.slice(at).endsWith(parts.at(-1)!);
}

/** By the type at the fit, so that later data selects the same columns. */
function hasType(column: Column, wanted: "numeric" | "string" | "list", graph: Graph | undefined): boolean {
  const type = fittedColumnType(column);
  if (wanted !== "numeric") return type.kind === wanted;
  return graph?.numericOmitsDecimals ? isNumeric(type) : isNumber(type);
}

/** Gives the columns that `rest` leaves out. Undefined where `rest` has no meaning. */
type Taken = (() => readonly Column[]) | undefined;

/** Columns with distinct names, to select from. */
export class ColumnSet {
  readonly all: readonly Column[];
  readonly #byName = new Map<string, Column>();

  readonly #graph: Graph | undefined;
  readonly #fields = new Map<string, Column | undefined>();

  /** With a graph to add steps to, it also finds the fields of structs. */
  constructor(columns: readonly Column[], graph?: Graph) {
    this.all = columns;
    this.#graph = graph;
    for (const column of columns) {
      if (this.#byName.has(column.name))
        throw usageError(`Two columns are named ${quote(column.name)}. Rename one, or select it only once.`);
      this.#byName.set(column.name, column);
    }
  }

  find(name: string): Column | undefined {
    return this.#byName.get(name) ?? this.#field(name);
  }

  named(name: string): Column {
    const column = this.find(name);
    if (!column) throw usageError(`There is no column ${quote(name)}. ${suggest(name, this.#names())}`);
    return column;
  }

  /** In the order written, each column once, with the places where it was listed. */
  select(selectors: readonly Selector[], taken?: Taken): Column[] {
    const places = new Map<Column, NonNullable<Column["places"]>>();
    const add = (column: Column, entry: number, position?: number) =>
      places.set(column, [...(places.get(column) ?? []), { entry, position }]);
    let entry = 0;
    for (const selector of selectors) {
      if (Array.isArray(selector)) {
        for (const [position, column] of [...new Set(selector.flatMap((one) => this.#match(one, taken)))].entries())
          add(column, entry, position);
        entry++;
      } else {
        for (const column of this.#match(selector as SingleSelector, taken)) {
          if (!places.get(column)?.some(({ position }) => position === undefined)) add(column, entry++);
        }
      }
    }
    return [...places].map(([column, listed]) => ({ ...column, places: listed }));
  }

  #names(): string[] {
    return this.all.flatMap(({ name, type }) => [name, ...(this.#graph ? fieldPaths(name, type) : [])]);
  }

  #field(path: string): Column | undefined {
    for (let dot = path.lastIndexOf("."); dot > 0 && !this.#fields.get(path); dot = path.lastIndexOf(".", dot - 1)) {
      const parent = this.#byName.get(path.slice(0, dot));
      if (parent && this.#graph) this.#fields.set(path, fieldAt(this.#graph, parent, path.slice(dot + 1)));
    }
    return this.#fields.get(path);
  }

  /** It is an error if there are none, unless they are the rest. */
  #match(selector: SingleSelector, taken: Taken): readonly Column[] {
    const found = this.#candidates(selector, taken);
    const excepted = typeof selector === "string" ? [] : (selector.except ?? []);
    const omitted = new Set(excepted.flatMap((one) => this.#candidates(one, taken)));
    const matches = found.filter((column) => !omitted.has(column));
    if (matches.length > 0 || isRest(selector)) return matches;
    const fault = found.length > 0 ? "leaves out all that it matches of" : "matches none of";
    throw usageError(
      `The selector ${JSON.stringify(selector)} ${fault} the columns ${listNames([...this.#byName.keys()])}.`,
    );
  }

  #candidates(selector: SingleSelector, taken: Taken): readonly Column[] {
    if (typeof selector === "string") {
      if (this.find(selector) || !selector.includes("*"))
        return ((!this.find(selector) && expandRange(selector)) || [selector]).map((name) => this.named(name));
      const parts = selector.split("*");
      return this.all.filter(({ name }) => matchesGlob(parts, name));
    }
    if ("tag" in selector) return this.all.filter(({ tags }) => tags.includes(selector.tag));
    if ("type" in selector) return this.all.filter((column) => hasType(column, selector.type, this.#graph));
    if ("columns" in selector) return selector.columns.flatMap((one) => this.#match(one, taken));
    if (!taken) throw usageError('"rest" stands for input columns, so it goes only in a branch that has no "from".');
    const names = new Set(taken().map(({ name }) => name));
    return this.all.filter(({ name }) => !names.has(name));
  }
}

export interface ColumnGroup {
  readonly columns: readonly Column[];
  /** False for a column that was listed by itself. */
  readonly grouped: boolean;
}

/** The selection as it was written: groups and lone columns, in order. A column may be in several. */
export function groupsOf(columns: readonly Column[]): ColumnGroup[] {
  const listed = columns
    .flatMap((column) =>
      (column.places ?? [{ entry: Number.MAX_SAFE_INTEGER }]).map((place) => ({
        position: undefined,
        ...place,
        column,
      })),
    )
    .sort((a, b) => a.entry - b.entry || (a.position ?? 0) - (b.position ?? 0));
  const groups: { columns: Column[]; grouped: boolean }[] = [];
  for (const [at, { entry, position, column }] of listed.entries()) {
    if (position !== undefined && listed[at - 1]?.entry === entry) groups.at(-1)!.columns.push(column);
    else groups.push({ columns: [column], grouped: position !== undefined });
  }
  return groups;
}
