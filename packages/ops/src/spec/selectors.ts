import { isNumeric, listNames, quote, suggest, usageError } from "@millrace/core";
import type { Column } from "../graph/nodes.ts";
import type { Selector, SingleSelector } from "./spec.ts";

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

/** Columns with distinct names, to select from. */
export class ColumnSet {
  readonly all: readonly Column[];
  readonly #byName = new Map<string, Column>();

  constructor(columns: readonly Column[]) {
    this.all = columns;
    for (const column of columns) {
      if (this.#byName.has(column.name))
        throw usageError(`Two columns are named ${quote(column.name)}. Rename one, or select it only once.`);
      this.#byName.set(column.name, column);
    }
  }

  find(name: string): Column | undefined {
    return this.#byName.get(name);
  }

  named(name: string): Column {
    const column = this.find(name);
    if (!column) throw usageError(`There is no column ${quote(name)}. ${suggest(name, [...this.#byName.keys()])}`);
    return column;
  }

  /** In the order written, each column once, with the places where it was listed. */
  select(selectors: readonly Selector[]): Column[] {
    const places = new Map<Column, NonNullable<Column["places"]>>();
    const add = (column: Column, entry: number, position?: number) =>
      places.set(column, [...(places.get(column) ?? []), { entry, position }]);
    let entry = 0;
    for (const selector of selectors) {
      if (Array.isArray(selector)) {
        for (const [position, column] of [...new Set(selector.flatMap((one) => this.#match(one)))].entries())
          add(column, entry, position);
        entry++;
      } else {
        for (const column of this.#match(selector as SingleSelector)) {
          if (!places.get(column)?.some(({ position }) => position === undefined)) add(column, entry++);
        }
      }
    }
    return [...places].map(([column, listed]) => ({ ...column, places: listed }));
  }

  #match(selector: SingleSelector): readonly Column[] {
    if (typeof selector === "string" && (this.find(selector) || !selector.includes("*"))) {
      return ((!this.find(selector) && expandRange(selector)) || [selector]).map((name) => this.named(name));
    }
    const matches = this.all.filter(({ name, tags, type }) => {
      if (typeof selector === "string") return matchesGlob(selector.split("*"), name);
      if ("tag" in selector) return tags.includes(selector.tag);
      return selector.type === "numeric" ? isNumeric(type) : type.kind === selector.type;
    });
    if (matches.length > 0) return matches;
    throw usageError(
      `The selector ${JSON.stringify(selector)} matches none of the columns ${listNames([...this.#byName.keys()])}.`,
    );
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
