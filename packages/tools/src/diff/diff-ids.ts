// Finds everything that a trained model knows by number, and compares it between two workflows.
import type { LoadedWorkflow } from "@millrace/engine";
import {
  allNodesBehind,
  type Buckets,
  bucketsOf,
  idOriginOf,
  type PlainValue,
  plainJson,
  type Slot,
} from "@millrace/ops";
import {
  compareVocabularies,
  type IdChanges,
  noIdChanges,
  note,
  type Reading,
  type Side,
} from "./compare-vocabularies.ts";
import { pairs, uniquelyNamed } from "./pairs.ts";

type Numbering =
  | ({ readonly kind: "vocabulary" } & Side)
  /** The places of a OneHot or Stack. */
  | { readonly kind: "places"; readonly values: readonly PlainValue[] }
  | Buckets;

export interface IdDiff extends IdChanges {
  /** An output or, for ids that only feed another operator, the step that gives them. */
  readonly column: string;
  readonly kind: Numbering["kind"];
}

const sourceOfIds = (slot: Slot) => idOriginOf(slot) ?? bucketsOf(slot);

function numberingsOf({ program: { outputs }, tables }: LoadedWorkflow): Map<string, Numbering> {
  const named: [string, Numbering][] = [];
  const seen = new Set<unknown>();
  function add(name: string, slot: Slot): boolean {
    const source = sourceOfIds(slot);
    if (!source) return false;
    seen.add(source);
    named.push([name, source.kind === "ids" ? { kind: "vocabulary", origin: source, tables } : source]);
    return true;
  }
  for (const { name, slot, properties } of outputs) {
    const values = properties.categories ?? properties.features;
    if (!add(name, slot) && Array.isArray(values)) named.push([name, { kind: "places", values }]);
  }
  for (const node of allNodesBehind(outputs.map(({ slot }) => slot)))
    if (node.kind === "step" && !seen.has(sourceOfIds(node.outputs[0]))) add(node.label, node.outputs[0]);
  return uniquelyNamed(named);
}

/** Each id's values, as text. An id keeps its meaning only if neither end of its range has moved. */
function rangesOf(boundaries: readonly (number | bigint)[]): string[] {
  const ends = ["-∞", ...boundaries, "∞"];
  return ends.slice(1).map((end, at) => `[${ends[at]}, ${end})`);
}

function comparePlaces(before: readonly PlainValue[] = [], after: readonly PlainValue[] = []): IdChanges {
  const changes = noIdChanges();
  const placesOf = (values: readonly PlainValue[]) => uniquelyNamed(values.map((value, at) => [plainJson(value), at]));
  for (const [, was, is] of pairs(placesOf(before), placesOf(after))) {
    const example = () => ({ value: was === undefined ? after[is!] : before[was], before: was, after: is });
    if (was === is) changes.kept++;
    else note(was === undefined ? changes.added : is === undefined ? changes.removed : changes.moved, example);
  }
  return changes;
}

/** With another number of buckets, the same value hashes to another id. */
function compareHashes(before = 0, after = 0): IdChanges {
  const changes = noIdChanges();
  if (before === after) return { ...changes, kept: before };
  changes.moved.count = Math.min(before, after);
  (before < after ? changes.added : changes.removed).count = Math.abs(after - before);
  return changes;
}

async function compare(
  reading: Reading,
  kind: Numbering["kind"],
  sides: (Numbering | undefined)[],
): Promise<IdChanges> {
  if (kind === "places") return comparePlaces(...sides.map((side) => (side?.kind === kind ? side.values : undefined)));
  if (kind === "hash") return compareHashes(...sides.map((side) => (side?.kind === kind ? side.count : undefined)));
  if (kind === "ranges")
    return comparePlaces(...sides.map((side) => (side?.kind === kind ? rangesOf(side.boundaries) : undefined)));
  return compareVocabularies(reading, ...sides.map((side) => (side?.kind === kind ? side : undefined)));
}

export async function diffIds(reading: Reading, before: LoadedWorkflow, after: LoadedWorkflow): Promise<IdDiff[]> {
  const diffs: IdDiff[] = [];
  for (const [column, ...sides] of pairs(numberingsOf(before), numberingsOf(after))) {
    // If a column is now numbered in another way, all its old ids went.
    for (const kind of new Set(sides.flatMap((side) => side?.kind ?? [])))
      diffs.push({ column, kind, ...(await compare(reading, kind, sides)) });
  }
  return diffs;
}
