import {
  commonType,
  type DataType,
  elementType,
  type Field,
  isFloat,
  plainColumn,
  quote,
  sameType,
  typeName,
  usageError,
} from "@millrace/core";

export const absenceWarning = (name: string, present: number, total: number): string =>
  `Column ${quote(name)} is absent from ${total - present} of ${total} files, and is null there.`;

/** Matches columns by name across files, widening their types. */
export class SchemaMerger {
  readonly #columns = new Map<string, { type: DataType; uri: string; files: number }>();
  /** For each column, a file in which it has integers that a float may round. */
  readonly #longIntegers = new Map<string, string>();

  add(uri: string, fields: readonly Field[]): void {
    const seen = new Set<string>();
    for (const { name, type } of fields) {
      if (seen.has(name)) throw usageError(`${uri} has two columns named ${quote(name)}. Rename one.`);
      seen.add(name);
      if (elementType(type).kind.endsWith("int64") && !this.#longIntegers.has(name)) this.#longIntegers.set(name, uri);
      const known = this.#columns.get(name) ?? { type, uri, files: 0 };
      const common = commonType(known.type, type);
      if (!common) {
        throw usageError(
          `Column ${quote(name)} is ${typeName(known.type)} in ${known.uri}, but ${typeName(type)} in ${uri}. Write the files with one type.`,
        );
      }
      this.#columns.set(name, {
        type: common,
        uri: sameType(common, known.type) ? known.uri : uri,
        files: known.files + 1,
      });
    }
  }

  finish(fileCount: number) {
    const columns = [...this.#columns];
    const warnings = columns
      .filter(([, { files }]) => files < fileCount)
      .map(([name, { files }]) => absenceWarning(name, files, fileCount));
    for (const [name, uri] of this.#longIntegers) {
      if (!isFloat(elementType(this.#columns.get(name)!.type))) continue;
      warnings.push(
        `Column ${quote(name)} has 64-bit integers in ${uri} but floats in other files, and is read as float64, which rounds integers past 2^53. If they are ids, write the files with one type.`,
      );
    }
    return { schema: columns.map(([name, { type }]) => plainColumn({ name, type })), warnings };
  }
}
