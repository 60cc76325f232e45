// The forms of option that several relational operators take.
import { quote, suggest, usageError } from "@millrace/core";
import * as z from "zod";
import type { Column } from "../../graph/nodes.ts";
import type { OperatorSpec } from "../../spec/operator.ts";

/** One item, or a list of distinct ones. */
export const oneOrMore = <Item extends z.ZodType>(item: Item) =>
  z.union([
    item,
    z
      .array(item)
      .min(1)
      .refine((items) => new Set(items).size === items.length, "must not repeat an entry"),
  ]);

export const Names = () => oneOrMore(z.string());
export const Directions = () => z.union([z.boolean(), z.array(z.boolean())]).default(true);

export const listOf = <Item>(given: Item | readonly Item[]): Item[] => [given].flat() as Item[];

/** For `mapPaths`, of an operator whose files are these options. */
export const pathOptions =
  (...options: string[]) =>
  (step: OperatorSpec, replace: (path: string) => string): OperatorSpec => {
    const given = options.filter((option) => typeof step[option] === "string");
    return { ...step, ...Object.fromEntries(given.map((option) => [option, replace(step[option] as string)])) };
  };

/** Whether each of `count` keys is descending. */
export function descendingKeys(ascending: boolean | readonly boolean[], count: number): boolean[] {
  if (typeof ascending === "boolean") return Array.from({ length: count }, () => !ascending);
  if (ascending.length === count) return ascending.map((up) => !up);
  throw usageError(`ascending has ${ascending.length} values for ${count} keys. Give one for all, or one for each.`);
}

/** The selected column that an option names. */
export function selectedColumn(columns: readonly Column[], option: string, name: string): Column {
  const found = columns.find((column) => column.name === name);
  if (found) return found;
  const names = columns.map((column) => column.name);
  throw usageError(`${option} names ${quote(name)}, which is not selected. ${suggest(name, names)}`);
}
