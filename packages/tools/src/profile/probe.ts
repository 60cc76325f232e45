import {
  allocateFixed,
  elementType,
  FLOAT64,
  type FlatVector,
  isNumeric,
  type Vector,
  withElementType,
} from "@millrace/core";
import { flatten } from "@millrace/kernels";
import {
  type Column,
  defineOperator,
  type Graph,
  idOriginOf,
  moments,
  type Node,
  numbersOf,
  originOf,
  type Registry,
  type Slot,
} from "@millrace/ops";
import * as z from "zod";
import { idUsage } from "./id-usage.ts";

/** What a node is computed from, looking through the stages that sort or group rows. */
const feedsOf = (node: Node): readonly Slot[] => (node.kind === "source" ? (node.made?.needs ?? []) : node.inputs);

/** Every slot that these are computed from, and themselves, inputs first. */
export function slotsBehind(slots: readonly Slot[]): Slot[] {
  const found = new Set(slots);
  for (const { node } of found) for (const feed of feedsOf(node)) found.add(feed);
  return [...found].sort((a, b) => a.node.id - b.node.id);
}

/** Names a slot across threads, which each build the same graph. */
export const addressOf = (slot: Slot): string => `${slot.node.id}.${slot.node.outputs.indexOf(slot)}`;

const leavesOf = (vector: Vector): Vector => (vector.layout === "list" ? leavesOf(vector.elements) : vector);

const withLeaves = (vector: Vector, leaves: Vector): Vector =>
  vector.layout === "list" ? { ...vector, elements: withLeaves(vector.elements, leaves) } : leaves;

/** With no reserved ids, an unknown key comes out missing, as a missing one does. This gives it -1 instead. */
function markUnknown(graph: Graph, ids: Column): Column[] {
  const keys = { ...ids, slot: ids.slot.node.inputs[0] };
  return graph.mapRows([keys, ids], [{ ...ids, type: withElementType(ids.type, FLOAT64) }], (scope, vectors) => {
    const [given, found] = vectors.map((vector) => flatten(scope, leavesOf(vector)) as FlatVector);
    const marked = allocateFixed<Float64Array>(scope, FLOAT64, found.length, given.valid);
    const numbers = numbersOf(scope, found);
    for (let row = 0; row < found.length; row++) marked.values[row] = found.valid?.[row] === 0 ? -1 : numbers[row];
    return [withLeaves(vectors[1], marked)];
  });
}

/** Measures columns anywhere in the graph before it, and changes nothing. Reports add it to the end of a workflow. */
export const probe = defineOperator({
  name: "millrace:probe",
  options: () => z.strictObject({ addresses: z.array(z.string()), countedRanks: z.int() }),
  plan({ graph, columns, options }) {
    const wanted = new Set(options.addresses);
    for (const slot of slotsBehind(columns.map((column) => column.slot))) {
      const name = addressOf(slot);
      if (!wanted.has(name)) continue;
      const measured = [{ name, type: slot.type, tags: [], properties: {}, slot }];
      const origin = idOriginOf(slot);
      if (origin) {
        const isAmbiguous = origin.reservedIds === 0 && originOf(slot) === origin;
        graph.summarise(
          `${name}/ids`,
          isAmbiguous ? markUnknown(graph, measured[0]) : measured,
          idUsage(origin, options.countedRanks),
        );
      }
      if (isNumeric(elementType(slot.type))) graph.summarise(`${name}/moments`, measured, moments);
    }
    return columns;
  },
});

export const withProbe = (registry: Registry): Registry => ({
  ...registry,
  operators: new Map(registry.operators).set(probe.operator.name, probe.operator),
});
