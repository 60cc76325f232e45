import { BOOL, type DataType, FLOAT64, INT64, plainColumn, quote, STRING, typeName, usageError } from "@millrace/core";
import {
  type FileRef,
  folderBounds,
  openPruningScope,
  parsePartition,
  type StoredTable,
  type TableSource,
} from "@millrace/engine";
import { spell } from "@millrace/formats";
import type { InputColumn, Predicate } from "@millrace/ops";
import { type FoundObject, parentOf, pathWithin, withoutQuery } from "@millrace/storage";
import { declaredTypes } from "../common/declared-types.ts";
import { NameMatcher, renameWarnings } from "../common/match-names.ts";
import { absenceWarning, withFolderValues } from "../common/schema-merger.ts";
import { withoutAbsentKeys } from "./absent-keys.ts";
import { abovePartitions } from "./find-files.ts";
import type { DescribedColumn, MerlinColumns } from "./merlin-columns.ts";

const UINT64: DataType = { kind: "uint64" };
const TIMES: readonly DataType[] = [
  { kind: "date" },
  ...[false, true].flatMap((utc) => (["us", "ns"] as const).map((unit) => ({ kind: "timestamp", unit, utc }) as const)),
];

/** As programs name folders. `10.11.12` is a version, whatever it might be in a spreadsheet. */
const USUAL_SPELLINGS: Partial<Record<DataType["kind"], RegExp>> = {
  bool: /^(true|false)$/i,
  date: /^\d{4}-\d\d?-\d\d?$/,
  timestamp: /^\d{4}-.*\S$/,
};

/** The `name=value` folders that files lie in. */
export interface Partitions {
  readonly names: readonly string[];
  readonly byFile: ReadonlyMap<string, NonNullable<FileRef["partition"]>>;
  /** The columns of the partition folders that every file lies within. */
  readonly enclosing: readonly string[];
  readonly warnings: readonly string[];
  /** The folders above the partitions. */
  readonly roots: readonly string[];
}

/** The columns are those of the folders below what the inputs have in common. Opening `day=3` gives `day` only if needed. */
export function findPartitions(files: readonly FoundObject[]): Partitions {
  let common = files[0].root;
  for (const { uri } of files)
    while (pathWithin(common, uri) === undefined && common.length > 1) common = parentOf(common);
  const partitionsIn = (folders: readonly string[]) =>
    folders.map(parsePartition).filter((value) => value !== undefined);
  const outer = partitionsIn(common.slice(abovePartitions(common).length).split("/"));
  const found = files.map(({ uri }) =>
    partitionsIn((pathWithin(common, withoutQuery(uri)) ?? withoutQuery(uri)).split("/").slice(0, -1)),
  );
  const matcher = new NameMatcher();
  for (const values of found) matcher.add(values.map(([name]) => name));
  const renames = matcher.renames();
  const inner = found.map((values) => values.map(([name, text]) => [renames.get(name) ?? name, text] as const));
  // The innermost folder of a name comes first, and counts.
  const byFile = new Map(files.map(({ uri }, at) => [uri, [...outer, ...inner[at]].reverse()]));
  const names = new Set(inner.flat().map(([name]) => name));
  const enclosing = [...new Set(outer.map(([name]) => name))].filter((name) => !names.has(name));
  const roots = new Set(files.map(({ root }) => abovePartitions(root)));
  return { names: [...names], byFile, enclosing, warnings: renameWarnings(renames), roots: [...roots] };
}

function holds(type: DataType, text: string, isGuessed: boolean): boolean {
  const spelt = spell(text, { type });
  if (!spelt || spelt.value === null) return false;
  return !isGuessed || (!spelt.isLoose && (USUAL_SPELLINGS[type.kind] ?? /^[^+\s]\S*$/).test(text));
}

/** Folders that differ must stay different values: `version=1.1` is not `version=1.10`. */
const keepsApart = (type: DataType, texts: readonly string[]): boolean =>
  new Set(texts.map((text) => spell(text, { type })?.value)).size === texts.length;

/** `known` are types that the column is said to have, best first. */
function partitionType(
  texts: readonly string[],
  known: readonly (DataType | undefined)[],
  described?: DescribedColumn,
) {
  // A schema file names the types of numbers only, so a column that it leaves untyped is not one.
  const numbers = described && !described.type ? [] : [INT64, UINT64, FLOAT64];
  const fits = (isGuessed: boolean) => (type: DataType | undefined) =>
    type &&
    texts.every((text) => holds(type, text, isGuessed)) &&
    (!isGuessed || type !== FLOAT64 || keepsApart(type, texts));
  return (
    [...known, described?.partitionType, described?.type].find(fits(false)) ??
    [...(texts.length > 0 ? [...numbers, BOOL, ...TIMES] : [])].find(fits(true)) ??
    STRING
  );
}

/** Adds what the folders say: partition columns, and the tags and properties of a schema file. */
export function inFolders(
  input: TableSource,
  partitions: Partitions,
  described: MerlinColumns,
  types: Readonly<Record<string, string>>,
  fitted: readonly InputColumn[] = [],
  enclosing: readonly string[] = [],
): TableSource {
  const isWanted = (name: string) =>
    enclosing.includes(name) || Object.hasOwn(types, name) || fitted.some((column) => column.name === name);
  const names = [...partitions.enclosing.filter(isWanted), ...partitions.names];
  if (partitions.names.length + partitions.enclosing.length + described.columns.size + described.warnings.length === 0)
    return input;
  const { byFile } = partitions;
  const declared = declaredTypes({ types }, names);
  const warnings: string[] = [...described.warnings, ...partitions.warnings];
  const foldersOf = (name: string) =>
    [...byFile.values()].flatMap((values) => values.filter(([key]) => key === name).slice(0, 1));
  // DuckDB's null has no say in the type. As in a cell, it is missing in any column but one of text.
  const textsOf = (name: string) =>
    [...new Set(foldersOf(name).map(([, text]) => text))]
      .filter((text) => text !== null)
      .filter((text) => text !== "NULL" || described.columns.has(name));
  // Only some of the files may hold these, and the others then take their folders' values.
  const stored = input.schema.filter(
    ({ name }) => partitions.names.includes(name) || partitions.enclosing.includes(name),
  );
  const added = names.flatMap((name) => {
    if (input.schema.some((column) => column.name === name)) {
      if (declared.has(name))
        throw usageError(`--type cannot set ${quote(name)}, which is both a folder and a column of the files.`);
      return [];
    }
    const present = foldersOf(name).length;
    if (present < byFile.size) warnings.push(absenceWarning(name, present, byFile.size));
    const texts = textsOf(name);
    const wanted = declared.get(name);
    const misfit = wanted && texts.find((text) => !holds(wanted, text, false));
    if (wanted && misfit !== undefined)
      throw usageError(
        `The folder ${quote(`${name}=${misfit}`)} is not ${typeName(wanted)}. Give the column another --type.`,
      );
    const saved = fitted.find((column) => column.name === name)?.type;
    return plainColumn({ name, type: partitionType(texts, [wanted, saved], described.columns.get(name)) });
  });
  const schema = [...input.schema, ...added].map((column) => {
    const { tags, properties } = described.columns.get(column.name) ?? column;
    const isBlank = stored.includes(column) && ("isBlank" in column || column.type.kind === "null");
    const texts = isBlank ? textsOf(column.name) : [];
    if (texts.length === 0) return { ...column, tags, properties };
    // With no value in any file, the folders decide the type.
    return { ...column, tags, properties, type: partitionType(texts, []), isBlank: undefined };
  });
  const place = (table: StoredTable): StoredTable =>
    added.length + stored.length === 0
      ? table
      : {
          ...table,
          files: table.files.map((file) => ({
            ...file,
            ref: { ...file.ref, partition: byFile.get(file.source ?? file.ref.uri) },
          })),
        };
  const { only } = input;
  const storedNames = stored.map(({ name }) => name);
  const jsonKeys = input.readAs && !stored[0]?.isDelimited ? storedNames : [];
  const again = (other: TableSource) => inFolders(other, partitions, described, types, fitted, enclosing);
  async function prune(predicate: Predicate): Promise<TableSource> {
    const source = (await input.prune?.(predicate)) ?? input;
    using scope = openPruningScope();
    const isRuledOut = (uri: string) =>
      predicate.judge(scope, folderBounds({ partition: byFile.get(uri) }, added)) === "none";
    return again(source.only?.(({ uri }) => !isRuledOut(uri)) ?? source);
  }
  return {
    schema,
    files: input.files,
    identity: added.length > 0 ? [input.identity, added] : input.identity,
    get warnings() {
      return [...input.warnings.map((warning) => withFolderValues(warning, storedNames)), ...warnings];
    },
    table: input.table && place(input.table),
    conversion: input.conversion,
    counterexample: input.counterexample,
    readAs: (next) => inFolders(input.readAs?.(next) ?? input, partitions, described, types, next, enclosing),
    withEnclosingPartitions:
      names.length < partitions.names.length + partitions.enclosing.length
        ? () => inFolders(input, partitions, described, types, fitted, partitions.enclosing)
        : undefined,
    only: only && ((keep) => again(only(keep))),
    prune,
    materialize: async (job, wantedRows) =>
      place(await withoutAbsentKeys(job.store, await input.materialize(job, wantedRows), jsonKeys)),
  };
}
