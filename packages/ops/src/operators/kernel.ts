import {
  addTags,
  allocateFixed,
  dataError,
  type FixedVector,
  FLOAT32,
  type FlatVector,
  messageOf,
  quote,
  type Scope,
  suggest,
  usageError,
} from "@millrace/core";
import type { UserKernel } from "@millrace/kernels";
import * as z from "zod";
import { defineOperator, type Plugin } from "../spec/operator.ts";
import { asNumbers } from "../spec/options.ts";

function findKernel(plugins: readonly Plugin[], name: string): UserKernel {
  const functions = plugins.flatMap(({ exports }) =>
    Object.entries(exports).filter(([, value]) => typeof value === "function" && !("operator" in value)),
  );
  const found = new Set(functions.filter(([exported]) => exported === name).map(([, value]) => value));
  if (found.size > 1) throw usageError(`Several plugins export ${quote(name)}. Rename all but one.`);
  const [apply] = found as Set<UserKernel["apply"]>;
  if (!apply) {
    const others = functions.map(([exported]) => exported);
    const remedy = others.length > 0 ? suggest(name, others) : "Name its module with --plugin, or the option plugins.";
    throw usageError(`No plugin exports a function ${quote(name)}. ${remedy}`);
  }
  if (apply.length !== 1)
    throw usageError(`${quote(name)} takes ${apply.length} arguments. A kernel takes one number.`);
  return { kind: "user", name, apply };
}

function applyEach(scope: Scope, vector: FlatVector, { name, apply }: UserKernel): FlatVector {
  const { values, valid, length } = vector as FixedVector<Float32Array>;
  const mapped = allocateFixed<Float32Array>(scope, FLOAT32, length, valid);
  let row = 0;
  try {
    for (; row < length; row++) {
      const result = valid?.[row] === 0 ? 0 : apply(values[row]);
      if (typeof result !== "number") throw new Error(`it returned ${typeof result}, not a number`);
      mapped.values[row] = result;
    }
  } catch (error) {
    throw dataError(`${quote(name)} failed on ${values[row]}: ${messageOf(error)}`);
  }
  return mapped;
}

/** Applies a plugin's function to each value as float32: through gpu.js on a GPU, else as it is. Missing stays missing. */
export const kernel = defineOperator({
  name: "Kernel",
  options: () => z.strictObject({ function: z.string().min(1) }),
  plan({ graph, columns, options, plugins }) {
    const user = findKernel(plugins, options.function);
    return columns.map((column) => {
      const each = (scope: Scope, values: FlatVector) => applyEach(scope, values, user);
      const mapped = graph.mapElements(graph.cast(asNumbers(graph, column), FLOAT32), FLOAT32, each, {
        kernel: () => user,
      });
      return { ...mapped, tags: addTags(column.tags, ["continuous"]) };
    });
  },
});
