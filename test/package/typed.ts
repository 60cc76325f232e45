// Type-checked by scripts/check-package.sh against the installed package. It names every type that was released.
import { clip, Dataset, type Report, select, Workflow } from "millrace";
import { defineOperator, z } from "millrace/plugin";
import { Workflow as PortableWorkflow } from "millrace/runtime";

export type {
  BatchOptions,
  Branch,
  ColumnSchema,
  DataType,
  EmbeddingSize,
  ErrorCode,
  ExecutionOptions,
  JobOptions,
  OpenOptions,
  OperatorSpec,
  PlainRow,
  PlainValue,
  Plan,
  Progress,
  Schema,
  Selector,
  SplitOptions,
  Tensor,
  TensorOptions,
  UpdateOptions,
  UpdateReport,
  Vocabulary,
  WorkflowSpec,
  WorkflowSteps,
  WriteOptions,
} from "millrace";
export type {
  Column,
  Fitted,
  FlatVector,
  Graph,
  Planning,
  RowStatistic,
  Scope,
  Value,
  ValueStatistic,
  Vector,
} from "millrace/plugin";
export type { RuntimeOptions, SavedFiles } from "millrace/runtime";

const same = defineOperator({
  name: "Same",
  options: z.strictObject({ by: z.number() }),
  plan: ({ columns }) => columns,
});
const workflow = new Workflow([select("a").pipe(clip({ minValue: 0 }), same({ by: 1 }))], { memory: "1GiB" });
export const report: Promise<Report> = workflow.fit(Dataset.fromRows([]));

// Each line would pass if a type had been lost, and become `any`.
// @ts-expect-error
clip({ minimum: 0 });
// @ts-expect-error
same({ by: "1" });
// @ts-expect-error
new Workflow([], { device: "tpu" });
// @ts-expect-error
export const portable = PortableWorkflow.load(7);
