import { type DataType, type Field, plainColumn, quote, sameType, typeName, usageError } from "@millrace/core";
import { mergedType } from "./drift.ts";

export const absenceWarning = (name: string, present: number, total: number): string =>
  `Column ${quote(name)} is absent from ${total - present} of ${total} files, and is null there.`;

/** Matches columns by name across files, widening their types. */
export class SchemaMerger {
  readonly #columns = new Map<string, { type: DataType; uri: string; files: number }>();

  add(uri: string, fields: readonly Field[]): void {
    const seen = new Set<string>();
    for (const { name, type } of fields) {
      if (seen.has(name)) throw usageError(`${uri} has two columns named ${quote(name)}. Rename one.`);
      seen.add(name);
      const known = this.#columns.get(name) ?? { type, uri, files: 0 };
      const common = mergedType(known.type, type);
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
    return { schema: columns.map(([name, { type }]) => plainColumn({ name, type })), warnings };
  }
}
