import { type ColumnSchema, dataError, messageOf, quote, type Schema, usageError } from "@millrace/core";
import type { OperatorSpec, Selector, WorkflowSpec } from "@millrace/ops";
import { columnOf, type GraphFile, type GraphNode } from "./graph-file.ts";
import { operatorName, translateOperator } from "./operators.ts";

interface Branch {
  name?: string;
  from?: string[];
  columns: Selector[];
  ops: OperatorSpec[];
  output?: boolean;
}

export interface Translation {
  readonly spec: WorkflowSpec;
  readonly input: Schema;
  /** The node behind each step, by the step's path in the spec. */
  readonly nodes: ReadonlyMap<string, GraphNode>;
  readonly output: GraphNode;
}

const namesIn = (schema: GraphNode["input_schema"]): string[] => (schema ?? []).map(({ name }) => name);
const sourcesOf = (node: GraphNode): number[] => [...new Set([...node.parent_ids, ...node.dependency_ids])];

/** The nodes that the output is computed from, sources first. */
function inOrder({ nodes, output_node_id }: GraphFile): GraphNode[] {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  if (byId.size < nodes.length) throw dataError("Two nodes have the same id.");
  const [started, ordered] = [new Set<number>(), new Set<GraphNode>()];
  const visit = (id: number) => {
    const node = byId.get(id);
    if (!node) throw dataError(`It refers to node ${id}, which is not there.`);
    if (ordered.has(node)) return;
    if (started.has(id)) throw dataError(`Node ${id} depends on itself.`);
    if (!node.input_schema || !node.output_schema) throw usageError("It was saved before it was fitted. Fit it first.");
    started.add(id);
    for (const source of sourcesOf(node)) visit(source);
    ordered.add(node);
  };
  visit(output_node_id);
  return [...ordered];
}

/** Names every operator that cannot be carried over, and not only the first. */
function translateOperators(nodes: readonly GraphNode[]): Map<GraphNode, OperatorSpec | undefined> {
  const steps = new Map<GraphNode, OperatorSpec | undefined>();
  const refusals: string[] = [];
  for (const node of nodes) {
    try {
      steps.set(node, translateOperator(node));
    } catch (error) {
      refusals.push(`\n  ${operatorName(node)} (node ${node.id}): ${messageOf(error)}.`);
    }
  }
  if (refusals.length > 0) throw usageError(`These cannot be carried over exactly:${refusals.join("")}`);
  return steps;
}

/** A node's columns. Selectors are saved flat, but Categorify records which columns share a vocabulary. */
function selectorsOf(node: GraphNode): Selector[] {
  const shared = new Map(Object.entries(node.op_state.storage_name ?? {}));
  const groups = new Map<unknown, string[]>();
  for (const name of namesIn(node.input_schema)) {
    const key = shared.get(name) ?? Symbol();
    groups.set(key, [...(groups.get(key) ?? []), name]);
  }
  return [...groups.values()].map((group) => (group.length > 1 ? group : group[0]));
}

function inputSchema(nodes: readonly GraphNode[], like: Schema | undefined): Schema {
  const records = nodes.flatMap((node) => (sourcesOf(node).length === 0 ? node.input_schema! : []));
  return [...new Map(records.map((record) => [record.name, record])).values()].map((record): ColumnSchema => {
    const column = columnOf(record, like?.find(({ name }) => name === record.name)?.type);
    if (column) return column;
    throw usageError(
      `The input ${quote(record.name)} has the type ${quote(record.dtype?.name ?? "unknown")}. Give data that has the column with --like.`,
    );
  });
}

/** A chain of nodes becomes one branch, as a person would write it. */
export function translateGraph(graph: GraphFile, like: Schema | undefined): Translation {
  const nodes = inOrder(graph);
  const steps = translateOperators(nodes);
  const read = nodes.flatMap(sourcesOf);
  const branches: Branch[] = [];
  const branchOf = new Map<number, Branch>();
  const paths = new Map<string, GraphNode>();
  for (const node of nodes) {
    const sources = sourcesOf(node);
    const columns = selectorsOf(node);
    const parent = sources.length === 1 ? nodes.find(({ id }) => id === sources[0]) : undefined;
    const continues =
      parent &&
      read.indexOf(parent.id) === read.lastIndexOf(parent.id) &&
      JSON.stringify(columns) === JSON.stringify(namesIn(parent.output_schema));
    let branch = continues ? branchOf.get(parent.id) : undefined;
    if (!branch) {
      const from = sources.map((id) => branchOf.get(id)!.name!);
      branch = { name: `node_${node.id}`, ...(from.length > 0 && { from }), columns, ops: [], output: false };
      branches.push(branch);
    }
    branchOf.set(node.id, branch);
    const step = steps.get(node);
    if (step) paths.set(`branches[${branches.indexOf(branch)}].ops[${branch.ops.push(step) - 1}]`, node);
  }
  branchOf.get(graph.output_node_id)!.output = undefined;
  return { spec: { branches }, input: inputSchema(nodes, like), nodes: paths, output: nodes.at(-1)! };
}
