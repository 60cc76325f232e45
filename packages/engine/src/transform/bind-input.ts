import {
  commonType,
  type DataType,
  elementType,
  isFloat,
  isInteger,
  quote,
  sameType,
  suggest,
  typeName,
  usageError,
  withElementType,
} from "@millrace/core";
import { allNodesBehind, type Node, type Program, type Slot, type SourceNode, sourcesBehind } from "@millrace/ops";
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

/** The nodes that the slots' values come from. Those that only order their rows are left out. */
function valuesBehind(slots: readonly Slot[]): Set<Node> {
  const nodes = new Set(slots.map(({ node }) => node));
  for (const node of nodes)
    for (const input of (node.kind === "source" && node.made?.inputs) || node.inputs) nodes.add(input.node);
  return nodes;
}

/**
 * Whether a source must keep its fitted type. A finer unit would change a timestamp's ticks, which hashes, keys,
 * statistics and differences are made of. A wider float changes only hashes and keys: 0.1 is not 0.1 as float32.
 */
function fixedTypes({ outputs, requests }: Program): (source: SourceNode) => boolean {
  const statistics = [...requests.values()];
  const steps = allNodesBehind([...outputs.map(({ slot }) => slot), ...statistics.flatMap(({ inputs }) => inputs)])
    .filter((node) => node.kind === "step")
    // A step that drops rows only carries its values along.
    .filter(({ inputs, outputs }) => inputs[0]?.rows === outputs[0].rows);
  const computed = valuesBehind([...steps, ...statistics].flatMap(({ inputs }) => inputs));
  const keys = valuesBehind(steps.flatMap(({ inputs, lookup, readsKeys }) => (lookup || readsKeys ? inputs : [])));
  return (source) => {
    const type = elementType(source.outputs[0].type);
    return type.kind === "timestamp" ? computed.has(source) : isFloat(type) && keys.has(source);
  };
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
  const isFixed = fixedTypes(workflow.program);
  for (const source of sourcesBehind(workflow.program.outputs.map(({ slot }) => slot))) {
    const { name, outputs } = source;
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
    const reading = isFixed(source) ? withElementType(type, elementType(fitted)) : type;
    if (!sameType(reading, fitted)) widened.set(name, reading);
  }
  if (widened.size === 0) return workflow;
  const input = workflow.definition.input.map((column) => ({
    ...column,
    type: widened.get(column.name) ?? column.type,
  }));
  return redefine(workflow, { input });
}
