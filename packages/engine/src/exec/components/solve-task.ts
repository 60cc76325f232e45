import { MiB, quote, type Scope, sumOf } from "@millrace/core";
import type { Matrix } from "@millrace/kernels";
import {
  type ComponentsRequest,
  infiniteElement,
  type Spectrum,
  tooManyComponents,
  unequalLengths,
} from "@millrace/ops";
import type { TaskCode, TaskContext } from "../context.ts";
import type { FinishedKeys } from "../statistics/keyed-result.ts";
import { writeComponents } from "./component-table.ts";
import { LanczosStep, mostBasisColumns, type Solution } from "./lanczos.ts";
import { iterationOf, openScatter } from "./method.ts";
import type { Scatter } from "./scatter.ts";
import type { PartialScatter } from "./scatter-task.ts";
import { addStoredMatrix, loadMatrix } from "./stored-matrix.ts";
import { eigenBytes, largestEigenpairs } from "./symmetric-eigen.ts";

/** An eigenvalue below this share of the largest is rounding. */
const LEAST_VARIANCE_SHARE = 1e-14;
/** A thread's own allowance covers a decomposition this large. */
const FREE_EIGEN_BYTES = 5 * MiB;
/** Every pass plans the workflow again, here and in the process, and leaves garbage for each place of the lists. */
const GARBAGE_PER_PLACE_BYTES = 64;
const MOST_GARBAGE_BYTES = 16 * MiB;

export interface SolveInput {
  readonly workflow: string;
  readonly request: string;
  readonly partials: readonly PartialScatter[];
}

/** The width and the rows of the whole matrix, which must be enough for the components. */
function shapeOf({ name, statistic: { components } }: ComponentsRequest, partials: readonly PartialScatter[]) {
  const rows = sumOf(partials, (partial) => partial.rows);
  if (rows < Math.max(2, components))
    throw tooManyComponents(name, components, `${rows} ${rows === 1 ? "row" : "rows"}`, rows < 2 ? 0 : rows);
  const [{ width }] = partials;
  const other = partials.find((partial) => partial.width !== width);
  if (other) throw unequalLengths(name, width, other.width);
  return { rows, width };
}

async function merge(context: TaskContext, owner: Scope, scatter: Scatter, partials: readonly PartialScatter[]) {
  using scope = owner.fork();
  const mean = scope.allocate(Float64Array, partials[0].width);
  for (const partial of partials) {
    await loadMatrix(context, partial.mean, mean);
    scatter.addMean(mean, partial);
    await addStoredMatrix(context, partial.product, scatter.product.values);
  }
  return scatter.finish();
}

function reserveHeap(context: TaskContext, width: number, block: Matrix | undefined): void {
  const garbage = block ? Math.min(GARBAGE_PER_PLACE_BYTES * width, MOST_GARBAGE_BYTES) : 0;
  const threadBytes = garbage + 2 * eigenBytes(block ? mostBasisColumns(block) : width);
  if (threadBytes > 2 * FREE_EIGEN_BYTES)
    context.reserve({ owner: "the passes of PCA", processBytes: garbage, threadBytes });
}

function divide({ values }: Matrix, divisor: number): void {
  for (let at = 0; at < values.length; at++) values[at] /= divisor;
}

/** Merges a pass's partial sums. It gives the components, or else what the next pass starts from. */
export const solve: TaskCode<SolveInput, FinishedKeys> = async (input, context) => {
  const workflow = await context.workflow(input.workflow);
  const request = workflow.program.requests.get(input.request) as ComponentsRequest;
  const { name, statistic } = request;
  const { components } = statistic;
  const { rows, width } = shapeOf(request, input.partials);
  const iteration = iterationOf(workflow, request);
  using scope = context.arena.open(`the components of ${quote(name)}`);
  const { scatter, block } = await openScatter(context, scope, request, { width, iteration, addsRows: false });
  reserveHeap(context, width, block);

  const { mean, squares } = await merge(context, scope, scatter, input.partials);
  if (!scatter.isFinite) throw infiniteElement(name);
  // Eigenvalues are then shares of the variance, whose own squares can neither overflow nor vanish.
  divide(scatter.product, squares || 1);
  const counts = { valueCount: rows, missingCount: 0, leftOutCount: 0 };
  const found = block
    ? await new LanczosStep(context, scope, iteration, scatter.product, block).run(statistic)
    : ({ ...largestEigenpairs(scope, scatter.product, components), passes: 1, residual: 0 } satisfies Solution);
  if ("basis" in found) return { state: { ...counts, unfinished: found } };

  const { values, vectors, passes, residual } = found;
  const totalVariance = squares / (rows - 1);
  const variances = values
    .slice(0, components)
    .map((share) => (share > LEAST_VARIANCE_SHARE * values[0] ? share * totalVariance : 0));
  const { table, locations } = await writeComponents(context, name, mean, vectors, components);
  return {
    locations,
    state: { ...counts, table, folded: { variances, totalVariance, passes, residual } satisfies Spectrum },
  };
};
