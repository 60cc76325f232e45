import type { Slot } from "@millrace/ops";
import type { ObjectStore } from "@millrace/storage";
import type { Exchange, Partition } from "../../exchange/exchange.ts";
import type { RunLayout } from "../../exchange/merge.ts";
import type { AggregateOutput } from "../../exec/barriers/barrier-tasks.ts";
import type { PartialScatter } from "../../exec/components/scatter-task.ts";
import type { Arrangement } from "../../exec/output/arrangement.ts";
import type { PlacedFile } from "../../exec/output/file-tasks.ts";
import type { Piece } from "../../exec/output/pieces.ts";
import type { WindowResults } from "../../exec/pipeline/window-results.ts";
import type { InputProfile } from "../../exec/profile/column-profile.ts";
import type { MergedRange } from "../../exec/statistics/merge-tasks.ts";
import type { PartialStatistic } from "../../exec/statistics/scan-task.ts";
import type { FittedStatistic, LoadedWorkflow } from "../../runtime/loaded-workflow.ts";
import type { Capacity, Executor, TaskKind } from "../../runtime/task.ts";
import type { StoredTable } from "../../table/stored-table.ts";
import type { EncodingSplit } from "./split-encoding.ts";
import type { StageKind, StageOf } from "./stage.ts";

/** A range exchange, and the number of ranges that it should be cut into. */
export interface RangeExchange {
  readonly exchange: Extract<Exchange, { by: "range" }>;
  readonly layout: RunLayout;
  readonly ranges: number;
  /** Set if its rows are groups that were aggregated by hash. */
  readonly isPartial?: boolean;
}

/** What a stage leaves for those after it. Each kind sets the members that it makes. */
export interface StageResult {
  readonly table?: StoredTable;
  /** The results of windows over that table, by the id of each window. */
  readonly windows?: Readonly<Record<string, WindowResults>>;
  /** The partitions of an exchange by number. */
  readonly partitions?: readonly Partition[];
  /** By the id of their statistic or barrier. */
  readonly exchanges?: ReadonlyMap<string, RangeExchange>;
  /** What each task of an `aggregate` stage wrote. */
  readonly aggregated?: readonly AggregateOutput[];
  readonly partials?: ReadonlyMap<string, readonly PartialStatistic[]>;
  readonly profile?: InputProfile;
  readonly warnings?: readonly string[];
  /** For each statistic that was merged by range, those ranges that have keys. */
  readonly mergedCounts?: ReadonlyMap<string, readonly MergedRange[]>;
  readonly scatters?: ReadonlyMap<string, readonly PartialScatter[]>;
  readonly statistics?: readonly FittedStatistic[];
  readonly sharedTables?: Capacity["sharedTables"];
  /** For each output file, its columns that are already encoded. */
  readonly pieces?: readonly (readonly Piece[])[];
  /** How those columns and the rest are divided among tasks. */
  readonly split?: EncodingSplit;
  /** In order, in sets that hold whole files. */
  readonly buckets?: { readonly arrangement: Arrangement; readonly sets: readonly (readonly Partition[])[] };
  readonly files?: readonly PlacedFile[];
}

/** What a stage's tasks are cut from. */
export interface StageContext {
  readonly workflow: LoadedWorkflow;
  readonly capacity: Capacity;
  readonly store: ObjectStore;
  /** The results of the stages in its `from`, in that order. */
  readonly inputs: readonly StageResult[];
  /** Stores the workflow for tasks, and gives its URI. Those that compute slots name them, and the table they read. */
  share(reading?: { readonly table: StoredTable; readonly slots: readonly Slot[] }): Promise<string>;
  /** Absent where stages are only being described, and tables are then taken to be filled. */
  readonly shareTables?: Executor["shareTables"];
}

export interface TaskSize {
  readonly rows: number;
  readonly columns: number;
  /** Its share of the progress, in the units that it reports. By default, its rows. */
  readonly weight?: number;
}

export interface PlannedTask extends TaskSize {
  readonly type: TaskKind<never, unknown>;
  readonly input: unknown;
  receive(output: unknown): void;
}

export const plannedTask = <Input, Output>(
  type: TaskKind<Input, Output>,
  input: Input,
  size: TaskSize,
  receive: (output: Output) => void,
): PlannedTask => ({ ...size, type, input, receive });

/** One stage's tasks. Their outputs are received in the order of the tasks, and then `result` is called. */
export interface StageWork {
  readonly tasks: Iterable<PlannedTask>;
  /** The rows that its progress counts, and the label for it if that depends on the data. */
  readonly rows?: number;
  readonly progress?: string;
  result(): StageResult;
}

export type StageCutter<Kind extends StageKind> = (stage: StageOf<Kind>, context: StageContext) => Promise<StageWork>;
