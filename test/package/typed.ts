// Type-checked by scripts/check-package.sh against the installed package. It names every type that was released.
import {
  categorify,
  clip,
  Dataset,
  dropna,
  logOp,
  type PlainRow,
  type Report,
  select,
  toTensors,
  Workflow,
} from "millrace";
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

// In `before` and `after`, an operator may name its columns.
new Workflow({ before: [clip({ minValue: 0, columns: ["a"] })], branches: [], after: [dropna({ columns: ["a"] })] });

// A workflow whose rows were given no types takes any.
const narrowed: Workflow = workflow.without("label").without(["weight"] as string[]);
export const row: PlainRow | null = workflow.without("label").transformRow({ any: narrowed });

// A misspelt option.
const dataset = await Dataset.from([{ a: 1 }], { types: { a: "int8" } });
// @ts-expect-error
logOp({ base: 2 });
// @ts-expect-error
categorify({ freqThreshhold: 2 });
// @ts-expect-error
Dataset.from([], { type: {} });
// @ts-expect-error
Dataset.open("a.csv", { delimeter: ";" });
// @ts-expect-error
Workflow.load("saved", { memroy: "1GiB" });
// @ts-expect-error
new Workflow([], { cluster: { redis: "", scrach: "" } });
// @ts-expect-error
workflow.fit(dataset, { onProgres() {} });
// @ts-expect-error
workflow.update(dataset, { onyl: "vocabularies" });
// @ts-expect-error
dataset.toParquet("out", { overwite: true });
// @ts-expect-error
dataset.batches({ shufle: true });
// @ts-expect-error
toTensors((await dataset.toArrow()).batches[0], { narow: true });

// Internal members.
// @ts-expect-error
Dataset.inputOf;
// @ts-expect-error
Workflow.internalsOf;
