import { builtInOperators } from "@millrace/ops";
import { checkStepsWith } from "./workflow.ts";

checkStepsWith(builtInOperators);

export { type ColumnSchema, type DataType, type ErrorCode, MillraceError, type Schema } from "@millrace/core";
export type {
  FitOptions,
  JobOptions,
  Plan,
  PlannedStage,
  Progress,
  Report,
  StageReport,
  UpdateOptions,
  UpdateReport,
  Vocabulary,
  WriteOptions,
} from "@millrace/engine";
export type { OperatorSpec, PlainRow, PlainValue, Selector, WorkflowSpec } from "@millrace/ops";
export * from "@millrace/ops/operators";
export { type Branch, concat, select } from "./branch.ts";
export { Dataset, type FromOptions } from "./dataset.ts";
export type { OpenOptions } from "./open.ts";
export type { BatchOptions, SplitOptions } from "./options/data-options.ts";
export { type Tensor, type TensorOptions, toTensors } from "./reading/tensors.ts";
export type { ExecutionOptions } from "./runtime.ts";
export { type EmbeddingSize, Workflow, type WorkflowSteps } from "./workflow.ts";
