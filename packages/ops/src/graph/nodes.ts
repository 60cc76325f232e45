import {
  type ColumnSchema,
  type DataType,
  type FlatVector,
  isFlat,
  type Scope,
  type Value,
  type Vector,
} from "@millrace/core";
import { concat, type ElementFunction, type ElementKernel, mapElements } from "@millrace/kernels";
import type { Barrier, BarrierField } from "./barrier.ts";
import {
  type ComponentsStatistic,
  type KeyedStatistic,
  type SavedTable,
  type Statistic,
  tableName,
} from "./statistic.ts";
import type { Window } from "./window.ts";

/** Where rows are read from: the dataset, a file that an option names, or the output of a barrier. */
export type RowSource = { readonly kind: "input" } | { readonly kind: "side"; readonly path: string } | Barrier;

/** A set of rows in an order. Columns can stand side by side only if they share one. */
export interface RowSet {
  /** The operator that made it, for messages. */
  readonly madeBy: string;
  readonly origin: RowSource;
  /** The place in the dataset of the row that each came from: see `Graph.positions`. */
  positions(): Slot;
  /** The place, as int64, of the row that each came from in the table of `origin`. */
  ordinals(): Slot;
  /** Set if rows of that table have been dropped or repeated. */
  readonly isChosen?: boolean;
}

/** One column's data at one point in the graph. */
export interface Slot {
  readonly node: Node;
  readonly type: DataType;
  readonly rows: RowSet;
}

/** A slot under a name. Renaming or tagging is a spread, and computes nothing. */
export interface Column extends ColumnSchema {
  readonly slot: Slot;
  /** Read it with `fittedTypeOf`. It names its slot, so that a copy with another slot does not inherit it. */
  readonly fitted?: { readonly slot: Slot; readonly type: DataType };
  /** Where the selection listed it: see `groupsOf`. */
  readonly places?: readonly { readonly entry: number; readonly position?: number }[];
}

export interface Match {
  /** For each key, its row in the table, or -1. */
  readonly rows: Int32Array;
  /** The table's value columns that were asked for, with a row for each key. Missing where there is no match. */
  readonly values: readonly Vector[];
}

export type Finder = (scope: Scope, keys: FlatVector) => Match;

export interface TableUse {
  readonly table: SavedTable;
  /** The fields wanted besides the row number. */
  readonly values: readonly string[];
  /** Set if its rows are versions, which are searched in order and not by hash: see `VersionIndex`. */
  readonly hasVersions?: boolean;
  /** Set if every match is all of the table, whatever the keys. Such a table cannot be gone through in parts. */
  readonly isWhole?: boolean;
  /** Set if the strings of a match may come as dictionaries. */
  readonly takesDictionaries?: boolean;
  /** Set if threads share its keys and fixed-width values, so that each holds only the other values. */
  readonly isShared?: boolean;
}

/** Equal for uses that one resident table can serve. */
export const useKey = ({ table, values, takesDictionaries, isShared }: TableUse): string =>
  JSON.stringify([tableName(table), takesDictionaries, isShared, ...values]);

export interface BatchInfo {
  /** The number of input rows, and the position of the first in the whole input. */
  readonly rows: number;
  readonly ordinal: number;
}

export interface StepFunction {
  (scope: Scope, inputs: readonly Vector[], batch: BatchInfo): readonly Vector[];
  /** Set if it only maps this over its one input. A served row is mostly calls, so the pipeline saves some. */
  readonly each?: ElementFunction;
}

export const elementwiseStep = (each: ElementFunction): StepFunction =>
  Object.assign((scope: Scope, inputs: readonly Vector[]) => mapElements(scope, inputs[0], each), { each });

/** For a plugin's step, whose result must not depend on how a file was encoded. */
export const withoutDictionaries =
  (run: StepFunction): StepFunction =>
  (scope, inputs, batch) =>
    run(
      scope,
      inputs.map((input) => (isFlat(input) ? input : concat(scope, [input]))),
      batch,
    );

export interface Frame {
  readonly before: number;
  readonly after: number;
}

interface NodeBase {
  /** Nodes are numbered as they are made, so inputs come first. */
  readonly id: number;
  readonly inputs: readonly Slot[];
  readonly outputs: Slot[];
  /** How many more passes over the data are needed before it can run. */
  readonly waits: number;
}

export interface SourceNode extends NodeBase {
  readonly kind: "source";
  readonly name: string;
  /** Set when it is read from a barrier's output: how the barrier makes it. */
  readonly made?: BarrierField;
}

export interface StepNode extends NodeBase {
  readonly kind: "step";
  /** The operator and column, for plans and errors. */
  readonly label: string;
  /** The table that it looks keys up in, once that is fitted. */
  readonly lookup?: TableUse;
  /** Set, fitted or not, when it wants only the row numbers of its keys in that table. */
  readonly findsRows?: boolean;
  /** Set when its function may read where a batch lies in its table: `BatchInfo.ordinal`. */
  readonly readsPlace?: boolean;
  /** Set if it only fills missing floats with a fitted value: that value once it is known, or null if there is none. */
  readonly fill?: number | null;
  /** Describes the step, once its statistics are fitted, if a device might run it. */
  readonly kernel?: () => ElementKernel;
  /** Set when each result depends on this many rows before and after its own, which it must be given too. */
  readonly frame?: Frame;
  /** Set when each result depends on rows anywhere in the dataset. Its function takes a batch for all of it. */
  readonly window?: Window;
  /** About the bytes that its outputs take for a row, where their types do not say: see `stepRowBytes`. */
  readonly rowBytes?: number;
  /** Called once for each pipeline. `find` searches the table of `lookup`. */
  bind(find: Finder): StepFunction;
}

/** What tells one step from another, apart from its place in the graph. */
export type StepTraits = Omit<StepNode, keyof NodeBase | "kind">;

export type Node = SourceNode | StepNode;

interface RequestBase {
  /** Its key in the saved workflow, so it must not change between releases. */
  readonly id: string;
  /** The column or group that it describes. */
  readonly name: string;
  readonly label: string;
  readonly inputs: readonly Slot[];
  /** Which of the remaining passes computes it, from 1; 0 once it is fitted. */
  readonly pass: number;
  /** Set if a fit need not compute it, since it follows from interim requests of an earlier pass. */
  readonly isDerived?: boolean;
  /** Set if it is only for deriving another, and is never saved. */
  readonly isInterim?: boolean;
}

export interface SummaryRequest extends RequestBase {
  readonly kind: "summary";
  readonly statistic: Statistic;
}

/** Without measures, all inputs are keys and are counted together. With them, the first is, and the rest are theirs. */
export interface KeyedRequest extends RequestBase {
  readonly kind: "keyed";
  readonly statistic: KeyedStatistic;
}

/** Its one input is the rows of a matrix. */
export interface ComponentsRequest extends RequestBase {
  readonly kind: "components";
  readonly statistic: ComponentsStatistic;
}

export type Request = SummaryRequest | KeyedRequest | ComponentsRequest;

/** Rows that do not depend on the dataset, to be kept as a table of the workflow before any pass. */
export interface StoreRequest {
  readonly id: string;
  readonly name: string;
  readonly label: string;
  /** Its operator's place in the spec. An operator's stores are made in order, since one may read another. */
  readonly path: string;
  /** The first is the key. */
  readonly columns: readonly Column[];
  /** Set for a vocabulary, whose entries must be checked. With `values`, there are no columns. */
  readonly vocabulary?: { readonly type: DataType; readonly values?: readonly Value[] };
  /** Set if no table is to be made should a key be missing or repeat. The rows come in key order. */
  readonly checksKey?: boolean;
}

function reached(slots: readonly Slot[], inputsOf: (node: Node) => readonly Slot[]): Node[] {
  const nodes = new Set(slots.map((slot) => slot.node));
  for (const node of nodes) for (const input of inputsOf(node)) nodes.add(input.node);
  return [...nodes].sort((a, b) => a.id - b.id);
}

/** Every node that one scan computes the slots from, inputs first. It stops at the output of a barrier. */
export const nodesBehind = (slots: readonly Slot[]): Node[] => reached(slots, ({ inputs }) => inputs);

/** Whether it is a window that marks the first row with each key, as Distinct's does. Its ordinals are its order. */
export const marksFirsts = (node: Node): boolean => node.kind === "step" && !!node.window && !node.window.frame;

/** Once earlier stages have computed a window, it needs only its order and its ordinals to read the results back. */
export function replayedInputs(node: Node): readonly Slot[] {
  if (node.kind !== "step" || !node.window) return node.inputs;
  const keys = node.window.partitionNames.length;
  return node.inputs.slice(keys, keys + (marksFirsts(node) ? 1 : 2));
}

/** As `nodesBehind`, for a scan that reads back the results of its windows. */
export const nodesReplayed = (slots: readonly Slot[]): Node[] => reached(slots, replayedInputs);

/** Whether it reads the rows before or after each, as a lag or a frame does. */
export const readsNeighbours = (node: Node): boolean =>
  node.kind === "step" && (node.frame ?? node.window?.frame) !== undefined;

/** As `nodesBehind`, but on through every barrier. */
export const allNodesBehind = (slots: readonly Slot[]): Node[] =>
  reached(slots, (node) => (node.kind === "source" && node.made ? node.made.needs : node.inputs));

/** The columns of the dataset that the slots need. */
export const sourcesBehind = (slots: readonly Slot[]): SourceNode[] =>
  allNodesBehind(slots).filter(
    (node): node is SourceNode => node.kind === "source" && node.outputs[0].rows.origin.kind === "input",
  );

export const schemaOf = ({ name, type, tags, properties }: Column): ColumnSchema => ({ name, type, tags, properties });
