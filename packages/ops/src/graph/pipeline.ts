import { elementType, isFlat, isFloat, locate, type Scope, type Vector } from "@millrace/core";
import { type Awaitable, type ElementFunction, mapElements, maskNaN, withoutNaN } from "@millrace/kernels";
import {
  type BatchInfo,
  type Finder,
  type Node,
  nodesBehind,
  nodesReplayed,
  replayedInputs,
  type Slot,
  type SourceNode,
  type StepFunction,
  type StepNode,
} from "./nodes.ts";

interface BoundStep {
  readonly node: StepNode;
  readonly run: StepFunction;
  readonly each: ElementFunction | undefined;
  readonly inputs: readonly number[];
  readonly firstOutput: number;
}

export type Interceptor = (
  scope: Scope,
  step: StepNode,
  inputs: readonly Vector[],
  run: (inputs: readonly Vector[]) => readonly Vector[],
) => Awaitable<readonly Vector[]>;

export interface PipelineOptions {
  /** Gives a step that looks keys up its table. */
  readonly finderFor: (step: StepNode) => Finder;
  /** For copying data as it is. Otherwise NaN is missing. */
  readonly keepNaN?: boolean;
  /** Set if an interceptor answers for the windows. It is given only their `replayedInputs`. */
  readonly replaysWindows?: boolean;
}

/** Computes some slots from batches of their sources. Fitting, transforming and serving all run through it. */
export class Pipeline {
  /** The columns that `run` takes, in order. */
  readonly sources: readonly SourceNode[];
  readonly #steps: readonly BoundStep[];
  readonly #outputs: readonly number[];
  readonly #mayHoldNaN: readonly boolean[];

  constructor(outputs: readonly Slot[], { finderFor, keepNaN, replaysWindows }: PipelineOptions) {
    const nodes = replaysWindows ? nodesReplayed(outputs) : nodesBehind(outputs);
    const steps = nodes.filter((node) => node.kind === "step");
    this.sources = nodes.filter((node) => node.kind === "source");
    const slots = [...this.sources, ...steps].flatMap((node: Node) => node.outputs);
    const positions = new Map(slots.map((slot, at) => [slot, at]));
    const positionOf = (slot: Slot) => positions.get(slot)!;
    this.#steps = steps.map((node) => {
      const run = node.bind(node.lookup ? finderFor(node) : noTable);
      return {
        node,
        run,
        each: run.each,
        inputs: (replaysWindows ? replayedInputs(node) : node.inputs).map(positionOf),
        firstOutput: positionOf(node.outputs[0]),
      };
    });
    this.#outputs = outputs.map(positionOf);
    this.#mayHoldNaN = slots.map(({ type }) => !keepNaN && isFloat(elementType(type)));
  }

  run(scope: Scope, columns: readonly Vector[], batch: BatchInfo): Vector[] {
    const vectors = this.#keep(scope, new Array(this.#mayHoldNaN.length), columns, 0);
    const steps = this.#steps;
    let at = 0;
    try {
      for (; at < steps.length; at++) {
        const { run, each, inputs, firstOutput } = steps[at];
        const first = vectors[inputs[0]];
        const results = each && isFlat(first) ? each(scope, first) : run(scope, pick(vectors, inputs), batch);
        this.#keep(scope, vectors, results, firstOutput);
      }
    } catch (error) {
      throw locate(error, steps[at].node.label);
    }
    return pick(vectors, this.#outputs);
  }

  /** As `run`, for steps that have to wait for storage or a device: `intercept` stands in for each. */
  async runWith(scope: Scope, columns: readonly Vector[], batch: BatchInfo, intercept: Interceptor): Promise<Vector[]> {
    const vectors = this.#keep(scope, new Array(this.#mayHoldNaN.length), columns, 0);
    for (const { node, run, inputs, firstOutput } of this.#steps) {
      try {
        const results = await intercept(scope, node, pick(vectors, inputs), (given) => run(scope, given, batch));
        this.#keep(scope, vectors, results, firstOutput);
      } catch (error) {
        throw locate(error, node.label);
      }
    }
    return pick(vectors, this.#outputs);
  }

  #keep(scope: Scope, vectors: Vector[], results: readonly Vector[], first: number): Vector[] {
    for (let at = 0; at < results.length; at++) {
      const result = results[at];
      if (!this.#mayHoldNaN[first + at]) vectors[first + at] = result;
      else vectors[first + at] = isFlat(result) ? maskNaN(scope, result) : mapElements(scope, result, withoutNaN)[0];
    }
    return vectors;
  }
}

const pick = (vectors: readonly Vector[], positions: readonly number[]) =>
  positions.length === 1 ? [vectors[positions[0]]] : positions.map((position) => vectors[position]);

/** The finder for a step that looks nothing up. */
export function noTable(): never {
  throw new Error("A step looked keys up before its table was fitted.");
}
