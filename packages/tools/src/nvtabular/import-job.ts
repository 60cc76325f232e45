import { dataError, listNames, located, MiB, quote, type Schema, sumOf } from "@millrace/core";
import {
  extendLineage,
  type FitResult,
  type FittedStatistic,
  importVocabularies,
  Job,
  type JobOptions,
  loadWorkflow,
  type Runtime,
  SMALL_JOB,
} from "@millrace/engine";
import { createArena } from "@millrace/kernels";
import { builtInOperators, type Program, parseSpec, tablesOf, validate } from "@millrace/ops";
import * as z from "zod";
import { type GraphFile, type GraphNode, readGraph } from "./graph-file.ts";
import { importSummary } from "./summaries.ts";
import { translateGraph } from "./translate-graph.ts";

const Categories = z.object({ categories: z.array(z.object({ key: z.array(z.string()), path: z.string() })) });
const Sizes = z.object({ embedding_sizes: z.object({ cardinality: z.number() }) });

function vocabularyUri(folder: string, node: GraphNode, name: string): string {
  const { categories } = validate(Categories, node.op_state, `The state of node ${node.id}`);
  const path = categories.find(({ key }) => key.length === 1 && key[0] === name)?.path.replaceAll("\\", "/");
  if (path === undefined) throw dataError(`Categorify (node ${node.id}) has no vocabulary for ${quote(name)}.`);
  if (path.startsWith("/") || path.split("/").includes(".."))
    throw dataError(`The vocabulary ${quote(path)} lies outside the workflow's folder. Save the workflow again.`);
  return `${folder}/artifacts/node_${node.id}/${path}`;
}

/** NVTabular recorded its outputs, which is a check on the whole translation. */
function checkOutputs({ outputs }: Program, expected: GraphNode): void {
  const ours = new Map(outputs.map((column) => [column.name, column]));
  const theirs = expected.output_schema!;
  if (ours.size !== theirs.length || theirs.some(({ name }) => !ours.has(name))) {
    const names = theirs.map(({ name }) => name);
    throw dataError(`It lists the outputs ${listNames(names)}, but its operators give ${listNames([...ours.keys()])}.`);
  }
  for (const { name, properties } of theirs) {
    const recorded = Sizes.safeParse(properties).data?.embedding_sizes.cardinality;
    const found = ours.get(name)!.properties.embedding_sizes?.cardinality;
    if (recorded !== undefined && found !== undefined && recorded !== found)
      throw dataError(
        `It lists ${recorded} ids for ${quote(name)}, but its vocabulary gives ${found}. Copy the folder again.`,
      );
  }
}

/** Where NVTabular's results depart from its own rules, and ours do not. */
function departures({ requests }: Program, nodes: Iterable<GraphNode>): string[] {
  const lists = [...requests.values()].filter(
    ({ kind, inputs }) => kind === "keyed" && inputs.some(({ type }) => type.kind === "list"),
  );
  const pads = [...nodes].filter(({ op_params }) => op_params.pad === true);
  return [
    ...lists.map(({ label }) => `${label}: a missing list element gets id 1, where NVTabular gave it 2.`),
    ...pads.map(({ id }) => `ListSlice (node ${id}) pads lists, which NVTabular failed to do on lists from Parquet.`),
  ];
}

function plan(folder: string, graph: GraphFile, like: Schema | undefined) {
  const { spec, input, nodes, output } = translateGraph(graph, like);
  const definition = { spec: parseSpec(builtInOperators, spec), input, fitted: {} };
  const start = loadWorkflow({ definition, tables: {} }, builtInOperators);
  using scope = createArena(MiB).open("importing statistics");
  const vocabularies: Record<string, string> = {};
  const summaries: FittedStatistic[] = [];
  for (const request of start.program.requests.values()) {
    if (request.isInterim) continue;
    const node = nodes.get(request.id.slice(0, request.id.indexOf("/")))!;
    if (request.kind === "keyed" && request.statistic.result.kind === "ranked")
      vocabularies[request.id] = vocabularyUri(folder, node, request.name);
    else summaries.push({ id: request.id, state: importSummary(scope, node, request) });
  }
  return { start, vocabularies, summaries, output, warnings: departures(start.program, nodes.values()) };
}

/** Converts a workflow that NVTabular saved as `graph.json`. `like` overrides the types of its inputs. */
export async function importWorkflow(
  runtime: Runtime,
  folder: string,
  like: Schema | undefined,
  options: JobOptions,
): Promise<FitResult> {
  const graph = await readGraph(runtime.store, folder);
  const place = `${folder}/graph.json`;
  const { start, vocabularies, summaries, output, warnings } = located(place, () => plan(folder, graph, like));
  return Job.run(runtime, ["import", folder, start.definition], SMALL_JOB, options, async (job) => {
    const workflow = await importVocabularies(job, start, vocabularies, summaries);
    located(place, () => checkOutputs(workflow.program, output));
    const entries = sumOf(tablesOf(workflow.definition), ({ rows }) => rows);
    return {
      workflow: { ...extendLineage(workflow), fit: { rows: 0, inputs: [], fixed: summaries.map(({ id }) => id) } },
      report: job.meter.report(entries, [...warnings, ...workflow.program.warnings]),
      scratch: job.holdScratch(),
    };
  });
}
