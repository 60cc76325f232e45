import { type Branch, concat, type OperatorSpec, type Selector, select, type WorkflowSteps } from "@millrace/api";

/** One call of `select`, `concat` or `pipe`. Its parents are earlier nodes, by position. */
interface BranchNode {
  readonly parents: readonly number[];
  readonly columns?: Selector[];
  readonly op?: OperatorSpec;
}

/** Branches as data. A node that several others read stays one node, and so is fitted once. */
export interface BranchGraph extends Omit<WorkflowSteps, "branches"> {
  readonly nodes: readonly BranchNode[];
  readonly outputs: readonly number[];
}

export function stepsFrom({ nodes, outputs, ...around }: BranchGraph): WorkflowSteps {
  const built: Branch[] = [];
  for (const { parents, columns, op } of nodes) {
    const [first, ...others] = parents.map((at) => built[at]);
    if (columns) built.push(first ? first.select(...columns) : select(...columns));
    else built.push(op ? first.pipe(op) : concat(first, ...others));
  }
  return { ...around, branches: outputs.map((at) => built[at]) };
}
