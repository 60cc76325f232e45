import {
  type DataType,
  durationUnit,
  elementType,
  type Field,
  isFloat,
  isNested,
  plainColumn,
  quote,
  STRING,
  sameType,
  typeName,
  UNREAD,
  usageError,
  withElementType,
} from "@millrace/core";
import { canRetype, type StoredFile } from "@millrace/engine";
import type { InputColumn } from "@millrace/ops";
import { declaredTypesAmong, typeNamed } from "./declared-types.ts";
import { NameMatcher, type Renames, renameWarnings } from "./match-names.ts";
import { mergedType } from "./merged-type.ts";
import type { ReadOptions } from "./options.ts";

export const absenceWarning = (name: string, present: number, total: number): string =>
  `Column ${quote(name)} is absent from ${total - present} of ${total} files, and is null there.`;

/** A warning as it should read if the files that lack these columns take them from their folders. */
export const withFolderValues = (warning: string, names: readonly string[]): string =>
  names.some((name) => warning.startsWith(`Column ${quote(name)} is absent`))
    ? warning.replace(/is null there\.$/, "has the value of their folder there, or else is null.")
    : warning;

/** One of a column's types, and the first file that has it. */
interface Sighting {
  readonly type: DataType;
  readonly uri: string;
  /** Whether no file has a value under this type. */
  isBlank: boolean;
}

interface Seen {
  readonly sightings: Sighting[];
  files: number;
}

export interface MergedSchema {
  readonly schema: readonly InputColumn[];
  readonly warnings: readonly string[];
  readonly renames: Renames;
}

export const renamed = (file: StoredFile, { renames }: MergedSchema): StoredFile =>
  renames.size > 0 ? { ...file, ref: { ...file.ref, renames: [...renames] } } : file;

const NO_TYPE: DataType = { kind: "null" };

function remedyFor(name: string, types: readonly DataType[]): string {
  if (types.some((type) => elementType(type).kind === "struct"))
    return "Write the files with one type, or select only fields on which they agree.";
  const scalars = types.map(elementType);
  // As text, durations would lose their units. Floats beside another kind are most likely blank.
  const besideFloats = scalars.some(isFloat)
    ? scalars.find((type) => typeNamed(typeName(type)) && !isFloat(type))
    : undefined;
  const choice = scalars.find(durationUnit) ?? besideFloats ?? STRING;
  return `Write the files with one type, or choose one, as in --type ${quote(`${name}=${typeName(choice)}`)}. That also settles a column that is blank but not marked so: all NaN, or all null without statistics.`;
}

function mergeSightings(name: string, sightings: readonly Sighting[]): InputColumn {
  let { uri } = sightings[0];
  let merged = NO_TYPE;
  // Writers give a column of nulls any type, often float64. It has a say only if no file has values.
  const allBlank = sightings.every(({ isBlank }) => isBlank);
  const types = sightings.map(({ type, isBlank }) => (isBlank && !allBlank ? withElementType(type, NO_TYPE) : type));
  for (const [at, sighting] of sightings.entries()) {
    const type = types[at];
    const common = mergedType(merged, type);
    if (!common && allBlank) continue;
    if (!common) {
      const conflict = `Column ${quote(name)} is ${typeName(merged)} in ${uri}, but ${typeName(type)} in ${sighting.uri}. ${remedyFor(name, [merged, type])}`;
      const agreed = types.reduce<DataType | undefined>((all, next) => all && mergedType(all, next, UNREAD), NO_TYPE);
      return { ...plainColumn({ name, type: agreed ?? merged }), conflict };
    }
    if (!sameType(common, merged)) uri = sighting.uri;
    merged = common;
  }
  return { ...plainColumn({ name, type: merged }), ...(allBlank && merged.kind !== "null" && { isBlank: true }) };
}

function declaredColumn(name: string, sightings: readonly Sighting[], declared: DataType): InputColumn {
  // Floats may all be NaN, which only reading them shows. Any other value then stops the job.
  const converts = (type: DataType) => isFloat(type) || canRetype(type, declared);
  const misfit = sightings.find(({ type, isBlank }) => !isBlank && !converts(elementType(type)));
  if (misfit)
    throw usageError(
      `--type cannot make ${quote(name)} ${typeName(declared)}: it is ${typeName(misfit.type)} in ${misfit.uri}.`,
    );
  const shape = mergeSightings(
    name,
    sightings.map((each) => ({ ...each, type: withElementType(each.type, declared) })),
  );
  return { ...shape, type: withElementType(shape.type, declared) };
}

/** Matches columns by name across files, widening their types. A conflict is noted, and stops only a job that reads it. */
export class SchemaMerger {
  readonly #columns = new Map<string, Seen>();
  readonly #names = new NameMatcher();

  /** `isBlank` says whether a field is known to have no value in this file. */
  add<F extends Field>(uri: string, fields: readonly F[], isBlank: (field: F) => boolean): void {
    const names = new Set<string>();
    for (const field of fields) {
      const { name, type } = field;
      if (names.has(name)) throw usageError(`${uri} has two columns named ${quote(name)}. Rename one.`);
      names.add(name);
      const seen = this.#columns.get(name) ?? { sightings: [], files: 0 };
      this.#columns.set(name, seen);
      seen.files++;
      let sighting = seen.sightings.find((known) => JSON.stringify(known.type) === JSON.stringify(type));
      if (!sighting) {
        sighting = { type, uri, isBlank: !isNested(elementType(type)) };
        seen.sightings.push(sighting);
      }
      sighting.isBlank &&= isBlank(field);
    }
    this.#names.add(names);
  }

  finish(fileCount: number, options: ReadOptions = {}): MergedSchema {
    const renames = this.#names.renames();
    const columns = new Map<string, Seen>();
    for (const [spelling, { sightings, files }] of this.#columns) {
      const name = renames.get(spelling) ?? spelling;
      const known = columns.get(name) ?? { sightings: [], files: 0 };
      columns.set(name, { sightings: [...known.sightings, ...sightings], files: known.files + files });
    }
    const declared = declaredTypesAmong(options, [...columns.keys()]);
    const absent = [...columns].filter(([, { files }]) => files < fileCount);
    return {
      schema: [...columns].map(([name, { sightings }]) =>
        declared.has(name) ? declaredColumn(name, sightings, declared.get(name)!) : mergeSightings(name, sightings),
      ),
      warnings: [
        ...renameWarnings(renames),
        ...absent.map(([name, { files }]) => absenceWarning(name, files, fileCount)),
      ],
      renames,
    };
  }
}
