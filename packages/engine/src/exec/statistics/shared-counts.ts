// Operators often ask about the same keys, as Categorify, TargetEncoding and JoinGroupby of one column do. One table then
// counts for them all, and each key is hashed once.
import { groupBy, KiB, packInOrder, sameType } from "@millrace/core";
import { type AccumulatedMeasure, isAccumulated, type KeyedRequest, type Slot } from "@millrace/ops";
import { bytesPerKey, countTypes } from "./key-counts.ts";

/** A table needs room for hundreds of keys before it can spill. With states this large, hashing is the least of the work. */
const MOST_SHARED_KEY_BYTES = 2 * KiB;

/** A statistic, and the positions of its partial counts among the columns of the table that counts for it. */
export interface CountedFor {
  readonly request: KeyedRequest;
  readonly columns: readonly number[];
}

export interface SharedCounts {
  /** What the table is given, and keeps: the key, and then the inputs and measures of each member in turn. */
  readonly request: KeyedRequest;
  readonly members: readonly CountedFor[];
}

const hasMeasures = ({ statistic }: KeyedRequest): boolean => statistic.measures.length > 0;

/** A fold may not need a table at all, and a plugin's measure finds its inputs by positions of its own. */
const canShare = (request: KeyedRequest): boolean =>
  hasMeasures(request)
    ? request.statistic.measures.every(isAccumulated)
    : request.inputs.length === 1 && request.statistic.result.kind !== "fold";

const keyOf = (request: KeyedRequest): Slot | KeyedRequest => {
  const [key] = request.inputs;
  return canShare(request) && sameType(key.type, request.statistic.keyType) ? key : request;
};

const countedAlone = (request: KeyedRequest): SharedCounts => ({
  request,
  members: [{ request, columns: [...countTypes(request.statistic).keys()] }],
});

function countedTogether(requests: readonly KeyedRequest[]): SharedCounts {
  const [first] = requests;
  const measured: Slot[] = [];
  const measures: AccumulatedMeasure[] = [];
  const members = requests.map((request) => {
    const columns = [0, 1];
    for (const measure of request.statistic.measures.filter(isAccumulated)) {
      columns.push(2 + measures.length);
      measures.push({ ...measure, inputs: measure.inputs.map((at) => measured.length + at) });
    }
    measured.push(...request.inputs.slice(1));
    return { request, columns };
  });
  const statistic = { keyType: first.statistic.keyType, measures, result: { kind: "table" } } as const;
  return { request: { ...first, inputs: [first.inputs[0], ...measured], statistic }, members };
}

/** The tables that count for these statistics. Keys that nothing measures are left apart, since a card may count them. */
export function shareCounts(requests: readonly KeyedRequest[]): SharedCounts[] {
  const byKey = groupBy(requests, keyOf);
  const packs = [...byKey.values()].flatMap((all) =>
    packInOrder(all, ({ statistic }) => bytesPerKey(statistic), MOST_SHARED_KEY_BYTES),
  );
  return packs.flatMap((some) =>
    some.length > 1 && some.some(hasMeasures) ? countedTogether(some) : some.map(countedAlone),
  );
}
