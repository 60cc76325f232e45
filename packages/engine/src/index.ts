export { encodeBlock } from "./exchange/blocks.ts";
export { type ReadContext, type Run, readRun, SpillWriter } from "./exchange/runs.ts";
export { type Capabilities, lazyTask, type TaskCode, type TaskContext, type TaskType } from "./exec/context.ts";
export { lendThread } from "./exec/lend-thread.ts";
export { placeOf } from "./exec/pipeline/placement.ts";
export {
  type ColumnProfile,
  MOST_TOP_VALUES,
  PROFILE_DETAILS,
  type ProfileDetail,
  unpackBins,
} from "./exec/profile/column-profile.ts";
export { serveTasks } from "./exec/serve-tasks.ts";
export { bindInput, readFor } from "./jobs/bind-input.ts";
export { filteredInput, splitInput } from "./jobs/chosen-rows.ts";
export { countRows } from "./jobs/count-job.ts";
export { projectedInput, transformedInput } from "./jobs/derived-sources.ts";
export { explainWorkflow, type Plan } from "./jobs/explain.ts";
export { type FitOptions, type FitResult, fitWorkflow } from "./jobs/fit-job.ts";
export { Destination } from "./jobs/publishing/destination.ts";
export { checkDestination, PUBLICATION } from "./jobs/publishing/folder-survey.ts";
export { toMerlinSchema } from "./jobs/publishing/merlin-schema.ts";
export { runFit } from "./jobs/run-plan.ts";
export { extendLineage } from "./jobs/saved/lineage.ts";
export { preparedBytes, prepareWorkflow } from "./jobs/saved/resident.ts";
export { Revisions } from "./jobs/saved/revisions.ts";
export {
  checkSaveFolder,
  type FittedWorkflow,
  openSavedWorkflow,
  saveWorkflow,
  UPDATE_PARTS,
  type UpdatePart,
} from "./jobs/saved/saved-workflow.ts";
export { type CopyOptions, stageTables } from "./jobs/saved/table-copies.ts";
export { readVocabulary, type Vocabulary } from "./jobs/saved/vocabulary.ts";
export { type StreamOptions, streamRows } from "./jobs/stream-job.ts";
export { importVocabularies } from "./jobs/supplied-vocabularies.ts";
export { type UpdateOptions, type UpdateReport, updateWorkflow } from "./jobs/update-job.ts";
export { type WriteSettings, writeParquet } from "./jobs/write-job.ts";
export type { ShuffleOptions, WriteOptions } from "./jobs/write-options.ts";
export type { PlannedStage, PlannedStep } from "./plan/describe-plan.ts";
export { unfittedOf } from "./plan/plan-fit.ts";
export { Scheduler } from "./plan/scheduler.ts";
export { withSelections } from "./plan/select-rows.ts";
export { type InputSplit, splitNames } from "./plan/stages/layout.ts";
export { inputsToProfile, type ProfileRequest } from "./plan/stages/profile-request.ts";
export { profileReservations } from "./plan/stages/profiling.ts";
export { allowedBy, confineStorage } from "./runtime/allowed-prefixes.ts";
export { chooseCard, type GpuSettings, listCards, shareDevice } from "./runtime/cards.ts";
export { HeapKeeper } from "./runtime/heap.ts";
export { Job, type JobOptions, mayBeResumed, type Runtime, SMALL_JOB } from "./runtime/job.ts";
export { Lease } from "./runtime/lease.ts";
export {
  copyWorkflow,
  type FittedStatistic,
  type LoadedWorkflow,
  loadWorkflow,
  redefine,
} from "./runtime/loaded-workflow.ts";
export { MEMORY_FLOOR, MemoryBudget, type Reservation } from "./runtime/memory-budget.ts";
export { loadRegistry } from "./runtime/plugins.ts";
export { type JobEvent, mergeReports, type Progress, type Report, type StageReport } from "./runtime/report.ts";
export { CLOUD_CLIENTS, fileReservation, LEAST_READER_BYTES } from "./runtime/reservations.ts";
export { watchingSaves } from "./runtime/saved-tables.ts";
export { Scratch } from "./runtime/scratch.ts";
export { type DeviceSettings, ExecutionOptions, resolveSettings, type Settings } from "./runtime/settings.ts";
export {
  type Capacity,
  type Executor,
  inputUri,
  manifestUri,
  type RunOptions,
  type Task,
  type TaskOutcome,
  type WorkerIdentity,
} from "./runtime/task.ts";
export { batchSizes, TaskMemory } from "./runtime/task-memory.ts";
export { stopIdleThreads } from "./runtime/threads/local-executor.ts";
export { localRuntime } from "./runtime/threads/local-runtime.ts";
export { checkDevice, openDevice } from "./runtime/threads/open-device.ts";
export { type PoolSettings, ThreadPool } from "./runtime/threads/thread-pool.ts";
export { ENGINE_VERSION, fingerprint, TASK_FORMAT } from "./runtime/version.ts";
export { checkWritable } from "./runtime/writable.ts";
export { parsePartition } from "./table/hive.ts";
export { sizeOf } from "./table/job-size.ts";
export type { OutputWay } from "./table/largest-rows.ts";
export { footersAtOnce } from "./table/open-files.ts";
export { ParquetSink, partName, writeParquetFile } from "./table/parquet-sink.ts";
export { folderBounds, openPruningScope } from "./table/pruning.ts";
export { canRetype } from "./table/retype.ts";
export { readTable } from "./table/saved-table.ts";
export { type ColumnReader, type ColumnReaders, folderValue, Scanner } from "./table/scanner.ts";
export { SelectionWriter, wholeSpans } from "./table/selection-writer.ts";
export type { ScannedBatch } from "./table/slice-batches.ts";
export {
  type FileRef,
  fileRows,
  type RowSelection,
  type RowSpan,
  type StoredFile,
  type StoredTable,
  slicesOf,
  tableRows,
} from "./table/stored-table.ts";
export { inputBytes, knownRows, type TableSnapshot, type TableSource } from "./table/table-source.ts";
export { ENGINE_TASKS, loadOtherTasks } from "./tasks.ts";
