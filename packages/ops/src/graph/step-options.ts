import type { Frame, StepNode } from "./nodes.ts";

/** A statistic's result, which exists once the pass that computes it has run. */
export interface Fitted<Result> {
  readonly result: Result | undefined;
  readonly pass: number;
}

export interface StepOptions {
  /** The statistics that the function reads. It is not called until they are fitted. */
  readonly needs?: readonly Fitted<unknown>[];
  readonly kernel?: StepNode["kernel"];
  /** @internal */
  readonly fill?: StepNode["fill"];
  /** @deprecated It has no effect: later data is never rounded. */
  readonly readsKeys?: boolean;
}

export interface RowStepOptions extends StepOptions {
  /** About the bytes that its outputs take for a row, if they are text or lists and that is known. */
  readonly rowBytes?: number;
  /** Whether the function reads its batch's `ordinal`. A plugin's is taken to, unless it says otherwise. */
  readonly readsPlace?: boolean;
  /** The rows around its own that each result depends on. */
  readonly frame?: Frame;
  /** @deprecated The earlier name of `frame`. */
  readonly reach?: Frame;
}
