// Finds everything that a trained model knows by number, and compares it between two workflows.
import type { LoadedWorkflow } from "@millrace/engine";
import { allNodesBehind, type Column, idOriginOf, originOf, type PlainValue, plainJson } from "@millrace/ops";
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
  | { readonly kind: "hash"; readonly buckets: number };

export interface IdDiff extends IdChanges {
  /** An output or, for ids that only feed another operator, the step that gives them. */
  readonly column: string;
  readonly kind: Numbering["kind"];
}

function numberingOf({ slot, properties }: Column, { tables }: LoadedWorkflow): Numbering | undefined {
  const origin = idOriginOf(slot);
  if (origin) return { kind: "vocabulary", origin, tables };
  const values = properties.categories ?? properties.features;
  if (Array.isArray(values)) return { kind: "places", values };
  const isHashed = allNodesBehind([slot]).some(
    (node) => node.kind === "step" && /^Hash(Bucket|edCross) /.test(node.label),
  );
  return isHashed && properties.domain ? { kind: "hash", buckets: properties.domain.max + 1 } : undefined;
}

function numberingsOf(workflow: LoadedWorkflow): Map<string, Numbering> {
  const { outputs } = workflow.program;
  const named = outputs.flatMap((column): [string, Numbering][] => {
    const numbering = numberingOf(column, workflow);
    return numbering ? [[column.name, numbering]] : [];
  });
  const shown = new Set(outputs.map(({ slot }) => idOriginOf(slot)));
  const nodes = allNodesBehind(outputs.map(({ slot }) => slot));
  for (const node of nodes) {
    const origin = originOf(node.outputs[0]);
    if (node.kind === "step" && origin?.kind === "ids" && !shown.has(origin))
      named.push([node.label, { kind: "vocabulary", origin, tables: workflow.tables }]);
  }
  return uniquelyNamed(named);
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
  if (kind === "hash") return compareHashes(...sides.map((side) => (side?.kind === kind ? side.buckets : undefined)));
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
