/**
 * Takes named fields out of objects. Reading one by a name in a variable is a hash lookup, but a for-in loop reads
 * by position, and one caller's rows nearly always list their keys in one order.
 */
export class FieldPicker {
  readonly #names: readonly string[];
  readonly #placeOf: ReadonlyMap<string, number>;
  /** The last object's keys, in its order, and the place of each among the names, or -1. */
  readonly #keys: string[] = [];
  readonly #places: number[] = [];

  constructor(names: readonly string[]) {
    this.#names = names;
    this.#placeOf = new Map(names.map((name, at) => [name, at]));
  }

  pick(row: Readonly<Record<string, unknown>>): unknown[] {
    const names = this.#names;
    const keys = this.#keys;
    const places = this.#places;
    const values = new Array<unknown>(names.length);
    let at = 0;
    let found = 0;
    for (const key in row) {
      if (at === keys.length || keys[at] !== key) {
        keys[at] = key;
        places[at] = this.#placeOf.get(key) ?? -1;
      }
      const place = places[at++];
      if (place < 0) continue;
      values[place] = row[key];
      found++;
    }
    // The loop passes over a class's getters.
    return found === names.length ? values : names.map((name) => row[name]);
  }
}
