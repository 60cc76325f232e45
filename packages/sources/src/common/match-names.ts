import { quote } from "@millrace/core";

/** For each name that differs only in case from one in an earlier file, that earlier spelling. */
export type Renames = ReadonlyMap<string, string>;

/** Finds the names that differ only in case between files. Where one file has both, they are two columns. */
export class NameMatcher {
  readonly #spellings = new Map<string, Set<string>>();
  readonly #distinct = new Set<string>();

  /** The names of one file. */
  add(names: Iterable<string>): void {
    const seen = new Map<string, string>();
    for (const name of names) {
      const folded = name.toLowerCase();
      if ((seen.get(folded) ?? name) !== name) this.#distinct.add(folded);
      seen.set(folded, name);
      this.#spellings.set(folded, (this.#spellings.get(folded) ?? new Set<string>()).add(name));
    }
  }

  renames(): Renames {
    return new Map(
      [...this.#spellings].flatMap(([folded, [first, ...others]]) =>
        this.#distinct.has(folded) ? [] : others.map((name) => [name, first] as const),
      ),
    );
  }
}

export const renameWarnings = (renames: Renames): string[] =>
  [...renames].map(
    ([name, first]) => `Column ${quote(first)} is spelt ${quote(name)} in some files, and is read as one column.`,
  );

/** The other spellings of a column's name. */
export const aliasesOf = (renames: Renames, name: string): string[] =>
  [...renames].flatMap(([alias, first]) => (first === name ? alias : []));
