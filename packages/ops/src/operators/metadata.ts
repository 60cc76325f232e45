// Operators that change only the schema.
import { listNames, addTags as mergeTags, type Properties, quote, suggest, usageError } from "@millrace/core";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import type { Column } from "../graph/nodes.ts";
import { defineOperator } from "../spec/operator.ts";
import { NoOptions } from "../spec/options.ts";

const Tags = () => z.union([z.string().transform((tag) => [tag]), z.array(z.string())]);
const Bounds = () => z.object({ min: z.number(), max: z.number() }).catchall(z.json());
/** Trainers and other operators read these three, so their shape is checked. */
const PropertyMap = () =>
  z
    .object({
      domain: Bounds().extend({ name: z.string().optional() }).optional(),
      embedding_sizes: z.strictObject({ cardinality: z.int().min(0), dimension: z.int().min(1) }).optional(),
      value_count: Bounds().optional(),
    })
    .catchall(z.json());

const annotate = (columns: readonly Column[], tags: readonly string[] = [], properties: Properties = {}): Column[] =>
  columns.map((column) => ({
    ...column,
    tags: mergeTags(column.tags, tags),
    properties: { ...column.properties, ...properties },
  }));

/** Merges tags and properties into the schema. */
export const addMetadata = defineOperator({
  name: "AddMetadata",
  options: () => z.strictObject({ tags: Tags().optional(), properties: PropertyMap().optional() }),
  plan: ({ columns, options }) => annotate(columns, options.tags, options.properties),
});

/** Adds tags, dropping those that they contradict. */
export const addTags = defineOperator({
  name: "AddTags",
  options: () => z.strictObject({ tags: Tags() }),
  plan: ({ columns, options }) => annotate(columns, options.tags),
});

/** Merges properties into the schema. */
export const addProperties = defineOperator({
  name: "AddProperties",
  options: () => z.strictObject({ properties: PropertyMap() }),
  plan: ({ columns, options }) => annotate(columns, [], options.properties),
});

const tagging = (name: string, tags: readonly string[]) =>
  defineOperator({ name, options: NoOptions, plan: ({ columns }) => annotate(columns, tags) });

/** Adds the tags `user` and `id`. */
export const tagAsUserID = tagging("TagAsUserID", ["user", "id"]);
/** Adds the tags `item` and `id`. */
export const tagAsItemID = tagging("TagAsItemID", ["item", "id"]);
/** Adds the tag `user`. */
export const tagAsUserFeatures = tagging("TagAsUserFeatures", ["user"]);
/** Adds the tag `item`. */
export const tagAsItemFeatures = tagging("TagAsItemFeatures", ["item"]);

/** A column that DropLowCardinality keeps for now, since its ids are not yet fitted. */
type Undecided = Column & { readonly mayBeDropped?: true };

/** Takes the place of whichever column will be left. It waits for them all, so nothing is fitted on the wrong one. */
const standIn = (graph: Graph, columns: readonly Column[], likeliest: Column): Column =>
  graph.mapRows(columns, [likeliest], (_scope, vectors) => [vectors[columns.indexOf(likeliest)]])[0];

function renamed(columns: readonly Column[], names: Readonly<Record<string, string>>, prefix: string, postfix: string) {
  const selected = columns.map(({ name }) => name);
  const unknown = Object.keys(names).find((name) => !selected.includes(name));
  if (unknown !== undefined)
    throw usageError(`names has ${quote(unknown)}, which is not selected. ${suggest(unknown, selected)}`);
  const nameOf = ({ name }: Column) => prefix + (Object.hasOwn(names, name) ? names[name] : name) + postfix;
  return columns.map((column) => ({ ...column, name: nameOf(column) }));
}

/** Replaces the `names`, then adds `prefix` and `postfix` to all. Without those, it gives a single column the `name`. */
export const rename = defineOperator({
  name: "Rename",
  options: () =>
    z
      .strictObject({
        postfix: z.string().optional(),
        name: z.string().min(1).optional(),
        prefix: z.string().optional(),
        names: z.record(z.string(), z.string().min(1)).optional(),
      })
      .refine(
        ({ postfix, name, prefix, names }) => Boolean(postfix || name || prefix || names),
        "give postfix or name, or prefix or names",
      )
      .refine(({ name, prefix, names }) => !name || !(prefix || names), "name cannot go with prefix or names"),
  plan({ graph, columns, options: { postfix = "", name, prefix = "", names } }) {
    if (postfix || prefix || names) return renamed(columns, names ?? {}, prefix, postfix);
    if (columns.length === 1) return [{ ...columns[0], name: name! }];
    const certain = columns.filter((column: Undecided) => !column.mayBeDropped);
    if (certain.length <= 1) return [{ ...standIn(graph, columns, certain[0] ?? columns[0]), name: name! }];
    const listed = listNames(certain.map((column) => column.name));
    throw usageError(`name is for a single column, but ${listed} are selected. Use postfix, prefix or names.`);
  },
});

/** Drops categorical columns whose largest id is below `minCardinality`. Buckets, and those without a domain, are kept. */
export const dropLowCardinality = defineOperator({
  name: "DropLowCardinality",
  options: () => z.strictObject({ minCardinality: z.int().min(0).default(4) }),
  plan: ({ columns, options }) =>
    columns.flatMap((column): Undecided[] => {
      const { tags, properties, slot } = column;
      if (!tags.includes("categorical") || properties.num_boundaries !== undefined) return [column];
      if (properties.domain) return properties.domain.max >= options.minCardinality ? [column] : [];
      return [slot.node.waits > 0 ? { ...column, mayBeDropped: true } : column];
    }),
});
