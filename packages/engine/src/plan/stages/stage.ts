// The physical plan, as plain data. A stage is a set of tasks that can run at once, and it reads the results of the
// stages that it names. Its tasks are cut only when those are known, since sizes decide how many there should be.

import type { Compression } from "@millrace/formats";
import type { BarrierRef } from "../../exec/barriers/barrier-input.ts";
import type { WindowRef } from "../../exec/windows/window-input.ts";
import type { Layout } from "./layout.ts";
import type { ProfileRequest } from "./profile-request.ts";

/** Where a stage writes the workflow's output. */
export interface OutputFiles {
  readonly folder: string;
  readonly compression: Compression;
}

export interface Shard {
  readonly index: number;
  readonly count: number;
}

/** What a stream's reader asks for. */
export interface StreamRequest {
  /** The seed of a shuffle of all the rows. */
  readonly shuffle?: number;
  readonly shard?: Shard;
  /** About the most that one task may leave in scratch. */
  readonly taskBytes: number;
  /** Says that the reader will stop after about this many rows. */
  readonly wantedRows?: number;
}

interface WindowStage extends WindowRef {
  /** The stage that stored the table which they are windows over. */
  readonly table: string;
}

/** For each kind of stage, what it is told besides the stages that it reads. */
interface StageParameters {
  /** Materializes the input, or the side table at this path. */
  source: { readonly side?: string };
  /** Reads vocabularies from files, by the id of their statistic. */
  import: { readonly files: Readonly<Record<string, string>> };
  /** Keeps side rows or given entries as tables of the workflow. Those with rows name the stage that has them. */
  store: { readonly stores: readonly { readonly id: string; readonly from?: string }[] };
  /** Computes partial statistics. Counts by key go into a range exchange for each statistic. */
  scan: { readonly requests: readonly string[]; readonly profile?: ProfileRequest };
  /** Chooses the bounds of the range exchanges that are worth cutting. */
  sample: unknown;
  /** Merges each range of those exchanges of counts. */
  "merge-counts": unknown;
  /** Merges partial statistics, with their starting states if they have any, into their results. */
  finish: { readonly requests: readonly string[] };
  /** Multiplies the scatter matrix of each set of principal components by its newest vectors, or computes all of it. */
  scatter: { readonly requests: readonly string[] };
  /** Merges those products into the components, or into the vectors for another pass. */
  solve: unknown;
  /** Aggregates by hash, and writes the groups into a range exchange. A task that meets too many writes its rows. */
  aggregate: BarrierRef;
  /** Writes a barrier's input rows into a range exchange, except where an `aggregate` has done what is needed. */
  sort: BarrierRef;
  /** Merges each range, groups it if the barrier does, and writes a table. */
  merge: BarrierRef & { readonly output?: OutputFiles };
  repeat: BarrierRef & { readonly output?: OutputFiles };
  /** Writes the input rows of some windows, with their places, into an exchange by the hash of their partition. */
  "window-input": WindowStage;
  /** Sorts each partition, computes its frames, and writes the results into an exchange by ranges of those places. */
  "window-frames": WindowStage;
  /** Puts the results in row order. It gives the table that the windows read, with the results beside it. */
  "window-order": WindowStage;
  /** Builds the large lookup tables in memory that the threads share. `wantedRows` is as for a stream. */
  "share-tables": { readonly wantedRows?: number };
  /** Encodes, into scratch, the columns that are better computed apart from the others. */
  "encode-columns": { readonly output: OutputFiles };
  /** Writes the output in row order, with those columns copied in. */
  encode: { readonly output: OutputFiles };
  /** Writes the output rows into an exchange by bucket. */
  partition: { readonly layout: Layout; readonly stream?: StreamRequest };
  "write-buckets": { readonly output: OutputFiles };
  /** Writes rows that keep their order as the layout's files. After `write-buckets`, it adds those that got no rows. */
  "write-ranges": { readonly output: OutputFiles; readonly layout: Layout };
  /** Leaves rows in scratch for the caller, a few tasks ahead of it. */
  stream: { readonly stream: StreamRequest };
}

export type StageKind = keyof StageParameters;

interface StageBase {
  /** No other stage of the job has it. */
  readonly name: string;
  /** The label of its progress, which the stages of one pass share. */
  readonly progress: string;
  readonly from: readonly string[];
  /** Set when it reads rows that have already been transformed. */
  readonly copies?: true;
}

export type StageOf<Kind extends StageKind> = StageBase & { readonly kind: Kind } & StageParameters[Kind];
export type Stage = { [Kind in StageKind]: StageOf<Kind> }[StageKind];

/** Stages that run on one state of the workflow. What follows a pass is planned again with its statistics. */
export interface Pass {
  readonly name: string;
  readonly stages: readonly Stage[];
}
