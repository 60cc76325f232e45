import {
  allocateFixed,
  type ColumnSchema,
  type DataType,
  FLOAT64,
  INT64,
  quote,
  type Schema,
  usageError,
} from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import type { BarrierField } from "./barrier.ts";
import type {
  Column,
  Request,
  RowSet,
  RowSource,
  Slot,
  SourceNode,
  StepFunction,
  StepNode,
  StepTraits,
  StoreRequest,
} from "./nodes.ts";
import type { FittedState } from "./statistic.ts";

/** Consecutive rows of the dataset at hand that the fit saw, from `fitStart` on. */
export interface FitRows {
  readonly start: number;
  readonly rows: number;
  readonly fitStart: number;
}

interface Known {
  readonly fitted: Readonly<Record<string, FittedState>>;
  readonly sides?: Readonly<Record<string, Schema>>;
  readonly fitRows?: readonly FitRows[];
  readonly numericOmitsDecimals?: boolean;
}

export const latest = (passes: readonly number[]): number => passes.reduce((a, b) => Math.max(a, b), 0);

const positionsIn =
  (seen: readonly FitRows[]): StepFunction =>
  (scope, _inputs, { rows, ordinal }) => {
    const positions = allocateFixed<Float64Array>(scope, FLOAT64, rows);
    const { values } = positions;
    for (let row = 0; row < rows; row++) values[row] = -1 - ordinal - row;
    for (const { start, rows: length, fitStart } of seen) {
      const [end, shift] = [Math.min(rows, start + length - ordinal), fitStart + ordinal - start];
      for (let row = Math.max(0, start - ordinal); row < end; row++) values[row] = row + shift;
    }
    return [positions];
  };

const ordinalsIn: StepFunction = (scope, _inputs, { rows, ordinal }) => {
  const ordinals = allocateFixed(scope, INT64, rows);
  kernelsOf(scope).wideSequence(ordinal, rows, ordinals.values.byteOffset);
  return [ordinals];
};

/** What the graphs of all the operators in one workflow share. */
export class GraphState {
  readonly fitted: ReadonlyMap<string, FittedState>;
  readonly requests = new Map<string, Request>();
  readonly stores = new Map<string, StoreRequest>();
  readonly derived = new Map<string, FittedState>();
  readonly warnings = new Set<string>();
  readonly inputRows: RowSet;
  readonly numericOmitsDecimals: boolean;
  usesPositions = false;
  /** Gives the positions of the input's rows, where ranges cannot. */
  placeInput: (() => Slot) | undefined;
  nextNode = 0;
  readonly #sides: ReadonlyMap<string, Schema>;
  readonly #ordinals = new Map<RowSet, Slot>();

  constructor({ fitted, sides = {}, fitRows = [], numericOmitsDecimals = false }: Known) {
    this.numericOmitsDecimals = numericOmitsDecimals;
    this.fitted = new Map(Object.entries(fitted));
    this.#sides = new Map(Object.entries(sides));
    this.inputRows = this.#storedRows("the input", { kind: "input" }, fitRows);
  }

  source(schema: ColumnSchema, rows = this.inputRows, made?: BarrierField): Column {
    const waits = latest(made?.needs.map(({ node }) => node.waits) ?? []);
    const node: SourceNode = {
      kind: "source",
      id: this.nextNode++,
      name: schema.name,
      inputs: [],
      outputs: [],
      waits,
      made,
    };
    node.outputs.push({ node, type: schema.type, rows });
    return { ...schema, slot: node.outputs[0] };
  }

  step(traits: StepTraits, inputs: readonly Slot[], waits: number, types: readonly DataType[], rows: RowSet): Slot[] {
    // Spread from `traits`, each node would get a hidden class of its own, which is larger than the node.
    const node: StepNode = {
      bind: traits.bind,
      lookup: traits.lookup,
      findsRows: traits.findsRows,
      readsPlace: traits.readsPlace,
      fill: traits.fill,
      kernel: traits.kernel,
      rowBytes: traits.rowBytes,
      frame: traits.frame,
      window: traits.window,
      label: traits.label,
      kind: "step",
      id: this.nextNode++,
      inputs,
      outputs: [],
      waits,
    };
    for (const type of types) node.outputs.push({ node, type, rows });
    return node.outputs;
  }

  sideColumns(path: string): Column[] {
    const schema = this.#sides.get(path);
    if (!schema) throw usageError(`${path} has not been opened. An operator must list its files with mapPaths.`);
    const rows = this.#storedRows(path, { kind: "side", path }, [
      { start: 0, rows: Number.MAX_SAFE_INTEGER, fitStart: 0 },
    ]);
    return schema.map((column) => this.source(column, rows));
  }

  /** For rows that are read from a table as they are. */
  ordinalsOf(rows: RowSet): Slot {
    if (!this.#ordinals.has(rows))
      this.#ordinals.set(rows, this.#numbering(rows, "Numbering of rows", INT64, ordinalsIn));
    return this.#ordinals.get(rows)!;
  }

  #storedRows(madeBy: string, origin: RowSource, seen: readonly FitRows[]): RowSet {
    // Each caller gets a node of its own, so that positions do not tie independent columns together.
    const positions = (): Slot => {
      this.usesPositions ||= origin.kind === "input";
      if (origin.kind === "input" && this.placeInput) return this.placeInput();
      return this.#numbering(rows, "Row positions", FLOAT64, positionsIn(seen));
    };
    const rows: RowSet = { madeBy, origin, positions, ordinals: () => this.ordinalsOf(rows) };
    return rows;
  }

  #numbering(rows: RowSet, label: string, type: DataType, run: StepFunction): Slot {
    return this.step({ label, bind: () => run, readsPlace: true }, [], 0, [type], rows)[0];
  }
}

/** The rows that the columns share. It is an error if they do not. */
export function commonRows(columns: readonly Column[]): RowSet {
  const [first] = columns;
  const other = columns.find(({ slot }) => slot.rows !== first.slot.rows);
  if (!other) return first.slot.rows;
  const describe = ({ name, slot }: Column) => `${quote(name)} has the rows of ${slot.rows.madeBy}`;
  throw usageError(
    `Columns with different rows cannot stand side by side: ${describe(first)}, but ${describe(other)}. ` +
      'Move operators that change the rows to "before" or "after".',
  );
}
