import type { Field } from "./types.ts";

export type Json = null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json | undefined };

/** Metadata that trainers read. The names are Merlin's, since they are written to its schema file. */
export interface Properties {
  readonly domain?: { readonly min: number; readonly max: number; readonly name?: string };
  readonly embedding_sizes?: { readonly cardinality: number; readonly dimension: number };
  readonly value_count?: { readonly min: number; readonly max: number };
  readonly [name: string]: Json | undefined;
}

export interface ColumnSchema extends Field {
  readonly tags: readonly string[];
  readonly properties: Properties;
}

export type Schema = readonly ColumnSchema[];

export const plainColumn = ({ name, type }: Field): ColumnSchema => ({ name, type, tags: [], properties: {} });

const DISPLACED_TAGS = new Map([
  ["categorical", ["continuous", "embedding"]],
  ["continuous", ["categorical", "embedding", "id"]],
]);

/** Adds tags, dropping those that they contradict. */
export function addTags(tags: readonly string[], added: readonly string[]): readonly string[] {
  const displaced = added.flatMap((tag) => DISPLACED_TAGS.get(tag) ?? []);
  return [...new Set([...tags.filter((tag) => !displaced.includes(tag)), ...added])];
}

/** The properties of a column whose ids run from 0 to `cardinality - 1`. */
export function idProperties(cardinality: number, name?: string): Properties {
  return {
    domain: { min: 0, max: cardinality - 1, ...(name !== undefined && { name }) },
    embedding_sizes: { cardinality, dimension: Math.min(512, Math.max(16, Math.round(1.6 * cardinality ** 0.56))) },
  };
}

const ID_PROPERTIES = [
  "domain",
  "embedding_sizes",
  "cat_path",
  "num_buckets",
  "freq_threshold",
  "max_size",
  "num_boundaries",
];

/** For a column whose values are no longer the ids that its properties describe. */
export function withoutIds<Column extends ColumnSchema>(column: Column): Column {
  const kept = Object.entries(column.properties).filter(([name]) => !ID_PROPERTIES.includes(name));
  return { ...column, properties: Object.fromEntries(kept) };
}
