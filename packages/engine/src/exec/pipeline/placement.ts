import { arrayTypeOf, elementType } from "@millrace/core";
import type { ExactKernel } from "@millrace/kernels";
import type { Request, StepNode } from "@millrace/ops";
import type { DeviceSettings } from "../../runtime/settings.ts";

/** What a GPU makes of a step. */
export type DeviceWork = "lookup" | "chain" | "user";

const isPlain = (value: unknown): boolean => value !== null && !Number.isNaN(value);

/** A step that needs float64 arithmetic, as Normalize does, has none: WGSL could not give the CPU's bits. */
export function deviceWorkOf(step: StepNode): DeviceWork | undefined {
  if (step.inputs.length !== 1) return undefined;
  if (step.findsRows) return "lookup";
  // A step's description may read statistics, which only a step that waits for more than its input does.
  if (step.waits > step.inputs[0].node.waits) return undefined;
  const kernel = step.kernel?.();
  if (kernel?.kind === "user") return "user";
  if (!arrayTypeOf(elementType(step.inputs[0].type))) return undefined;
  if (kernel?.kind === "fill") return isPlain(kernel.value) ? "chain" : undefined;
  return kernel?.kind === "clip" && isPlain(kernel.low) && isPlain(kernel.high) ? "chain" : undefined;
}

export const exactKernelOf = (step: StepNode): ExactKernel => step.kernel!() as ExactKernel;

/** Where a step's or a statistic's work on each row runs. */
export function placeOf(work: StepNode | Request, { kind }: DeviceSettings): "cpu" | "gpu" {
  if (kind !== "gpu") return "cpu";
  if (work.kind === "step") return deviceWorkOf(work) ? "gpu" : "cpu";
  if (work.kind === "summary") return work.statistic.over === "values" ? "gpu" : "cpu";
  return work.kind === "keyed" && work.statistic.measures.length === 0 ? "gpu" : "cpu";
}
