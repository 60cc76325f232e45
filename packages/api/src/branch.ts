import { usageError } from "@millrace/core";
import type { BranchSpec, OperatorSpec, Selector } from "@millrace/ops";

/** Some columns, and the operators that they go through. Branches never change: each method gives a new one. */
export class Branch {
  readonly #parents: readonly Branch[];
  readonly #columns: readonly Selector[] | undefined;
  readonly #ops: readonly OperatorSpec[];

  /** @internal Use `select` or `concat`. */
  constructor(parents: readonly Branch[], columns: readonly Selector[] | undefined, ops: readonly OperatorSpec[]) {
    if (!parents.every((parent) => parent instanceof Branch))
      throw usageError('concat takes branches, such as select("a").');
    this.#parents = parents;
    this.#columns = columns;
    this.#ops = ops;
  }

  /** Passes the columns through these operators, in order. */
  pipe(...ops: OperatorSpec[]): Branch {
    return new Branch([this], undefined, ops);
  }

  /** Chooses among this branch's outputs. */
  select(...columns: Selector[]): Branch {
    return new Branch([this], columns, []);
  }

  /** @internal The spec form. A branch that several others read is named, so that it is fitted once. */
  static toSpecs(outputs: readonly Branch[]): BranchSpec[] {
    const readers = new Map<Branch, number>();
    const count = (branch: Branch): void => {
      readers.set(branch, (readers.get(branch) ?? 0) + 1);
      if (readers.get(branch) === 1) for (const parent of branch.#parents) count(parent);
    };
    for (const output of outputs) count(output);

    const names = new Map<Branch, string>();
    const hidden: BranchSpec[] = [];
    const nameOf = (branch: Branch): string => {
      if (!names.has(branch)) {
        const spec = specOf(branch);
        names.set(branch, `branch ${names.size + 1}`);
        hidden.push({ name: names.get(branch), ...spec, output: false });
      }
      return names.get(branch)!;
    };
    const specOf = (branch: Branch): BranchSpec => {
      const [parent, ...others] = branch.#parents;
      if (parent && others.length === 0 && !branch.#columns && readers.get(parent) === 1) {
        const start = specOf(parent);
        return { ...start, ops: [...(start.ops ?? []), ...branch.#ops] };
      }
      return { from: parent && branch.#parents.map(nameOf), columns: branch.#columns, ops: branch.#ops };
    };
    const specs = outputs.map((output) => (readers.get(output) === 1 ? specOf(output) : { from: [nameOf(output)] }));
    return [...specs, ...hidden];
  }
}

/**
 * Starts a branch from input columns: names, ranges (`"C1..C26"`), globs (`"I*"`), `{ tag }` or `{ type }`.
 * An array is a group, for the operators that treat columns together.
 */
export const select = (...columns: Selector[]): Branch => new Branch([], columns, []);

/** Puts branches side by side. */
export const concat = (...branches: Branch[]): Branch => new Branch(branches, undefined, []);
