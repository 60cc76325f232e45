import {
  commonType,
  type DataType,
  elementType,
  isInteger,
  quote,
  sameType,
  suggest,
  typeName,
  usageError,
} from "@millrace/core";
import { sourcesBehind } from "@millrace/ops";
import type { Input } from "../input/input.ts";
import { type LoadedWorkflow, redefine } from "../tasks/workflow-cache.ts";

/** The type to read a column in: the fitted one, unless that could lose some of the data's values. */
function readingType(fitted: DataType, given: DataType): DataType | undefined {
  const bothIntegers = isInteger(elementType(fitted)) && isInteger(elementType(given));
  const common =
    commonType(fitted, given) ?? (bothIntegers && fitted.kind !== "list" && given.kind !== "list" ? given : undefined);
  // Integers and floats hash differently, so reading one as the other would move unknown keys between buckets.
  return common && isInteger(elementType(fitted)) && !isInteger(elementType(common)) ? undefined : common;
}

/** Fits a workflow's inputs to a dataset, refusing one that lacks a column or has one of an unsuitable type. */
export function bindInput(
  workflow: LoadedWorkflow,
  { schema, files, counterexample }: Pick<Input, "schema" | "files" | "counterexample">,
): LoadedWorkflow {
  const given = new Map(schema.map(({ name, type }) => [name, type]));
  const place =
    files.length > 0 ? `${files[0].uri}${files.length > 1 ? ` (and ${files.length - 1} more)` : ""}` : "The data";
  const widened = new Map<string, DataType>();
  for (const { name, outputs } of sourcesBehind(workflow.program.outputs.map(({ slot }) => slot))) {
    const [fitted, found] = [outputs[0].type, given.get(name)];
    if (!found) {
      const hint = suggest(name, [...given.keys()]);
      throw usageError(
        `${place} has no column ${quote(name)}, which the workflow needs. ${hint.startsWith("Did") ? `${hint} ` : ""}Add it, or leave it out with --without.`,
      );
    }
    const type = readingType(fitted, found);
    if (!type) {
      const cell = counterexample?.(name, fitted);
      const remedy = cell ? `See ${cell}. Mend it, name it with --null, or fit again.` : "Convert it, or fit again.";
      throw usageError(
        `${place}: column ${quote(name)} is ${typeName(found)}, but the workflow was fitted on ${typeName(fitted)}. ${remedy}`,
      );
    }
    if (!sameType(type, fitted)) widened.set(name, type);
  }
  if (widened.size === 0) return workflow;
  const input = workflow.definition.input.map((column) => ({
    ...column,
    type: widened.get(column.name) ?? column.type,
  }));
  return redefine(workflow, { input });
}
