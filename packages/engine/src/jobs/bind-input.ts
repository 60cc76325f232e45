import { type DataType, FLOAT64, INT64, isInteger, sameType } from "@millrace/core";
import { bindColumns, fittedColumns, type InputColumn, isSingle, type Request, sourcesBehind } from "@millrace/ops";
import { type LoadedWorkflow, redefine } from "../runtime/loaded-workflow.ts";
import type { TableSource } from "../table/table-source.ts";

function boundTo(workflow: LoadedWorkflow, input: readonly InputColumn[]): LoadedWorkflow {
  return input.every((column, at) => column === workflow.definition.input[at])
    ? workflow
    : redefine(workflow, { input });
}

/** Binds a workflow's inputs to a dataset: see `bindColumns`. */
export function bindInput(
  workflow: LoadedWorkflow,
  { schema, files, counterexample }: Pick<TableSource, "schema" | "files" | "counterexample">,
  updated?: readonly Request[],
): LoadedWorkflow {
  const place =
    files.length > 0 ? `${files[0].uri}${files.length > 1 ? ` (and ${files.length - 1} more)` : ""}` : "The data";
  return boundTo(workflow, bindColumns(workflow, { schema, place, counterexample }, updated));
}

const MOST_DECIMAL_DIGITS = 38;

function widest(type: DataType): DataType {
  if (type.kind === "decimal") return { ...type, precision: Math.max(type.precision, MOST_DECIMAL_DIGITS) };
  return isSingle(type) ? FLOAT64 : isInteger(type) && !type.kind.endsWith("64") ? INT64 : type;
}

/**
 * The input as a fitted workflow reads it. Text has no widths of its own, so its numbers get the widest, which take
 * whatever a live row may hold. Only a column whose width shows in the output keeps the fitted one.
 */
export function readFor(workflow: LoadedWorkflow, given: TableSource): TableSource {
  if (!given.readAs) return given;
  const fitted = fittedColumns(workflow);
  const input = given.readAs(fitted);
  if (input.table) return input;
  const wide = fitted.map((column) => ({ ...column, type: widest(column.type), conflict: undefined }));
  if (wide.every(({ type }, at) => type === fitted[at].type)) return input;
  const { outputs } = workflow.program;
  const trial = boundTo(workflow, bindColumns(workflow, { schema: wide, place: "" })).program.outputs;
  const retyped = outputs.filter(({ type }, at) => !sameType(type, trial[at].type)).map(({ slot }) => slot);
  const shown = new Set(sourcesBehind(retyped).map(({ name }) => name));
  return given.readAs(wide.map((column, at) => (shown.has(column.name) ? fitted[at] : column)));
}
