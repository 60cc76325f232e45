import type { ColumnSchema, DataType } from "@millrace/core";

/** How one job, or one live row, reads a column that does not arrive as the fit's did. It is never saved. */
export interface Binding {
  /** Set when it is read in a wider type than this. */
  readonly fittedType?: DataType;
  /** Whether floats that are written as float32 values are those values: see `spellsFloat32`. */
  readonly snaps?: boolean;
  /** Whether it is then converted to the fitted type, and a value that this would change is refused. */
  readonly narrows?: boolean;
  /** Whether it has keys that were integers and are now float32, of which the large ones may have been rounded. */
  readonly hasSingleKeys?: boolean;
  /** Set if its keys were floats and are now decimals, which become this type unless that would drop digits. */
  readonly floatType?: DataType;
  /** What the job's report should say of it. */
  readonly warning?: string;
  /** The spellings of a missing value that its reader has not already taken out. */
  readonly nulls?: readonly string[];
}

/** A column of a dataset, with what its source knows of it. A workflow saves those that it was fitted on. */
export interface InputColumn extends ColumnSchema {
  /** How its text was spelt. */
  readonly notation?: { readonly nulls?: readonly string[] };
  /** Set if it is read from delimited text, where an empty cell is missing. */
  readonly isDelimited?: true;
  /** Set if it has a type, but is known to hold no value. */
  readonly isBlank?: true;
  /** For genotypes: digests of the variants that the list's positions stand for, and of their alleles. */
  readonly variants?: { readonly ids: string; readonly alleles: string };
  /** Why it cannot be read, if its files disagree on its type. */
  readonly conflict?: string;
  /** Tells a reader of text or live rows that its values are looked up in a table. It is never saved. */
  readonly isKey?: boolean;
  readonly binding?: Binding;
}

/** The text that stood for a missing value where the column was read from. */
export const nullSpellings = ({ notation, isDelimited }: InputColumn): string[] => [
  ...(isDelimited ? ["", "\\N"] : []),
  ...(notation?.nulls ?? []),
];

/** The columns as a workflow keeps them after an update. */
export const unbound = (columns: readonly InputColumn[]): InputColumn[] =>
  columns.map(({ binding, ...column }) => ({ ...column, type: binding?.fittedType ?? column.type }));

export const bindingWarnings = (columns: readonly InputColumn[]): string[] =>
  columns.flatMap(({ binding }) => binding?.warning ?? []);
