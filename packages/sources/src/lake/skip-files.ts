import { folderValue, openPruningScope } from "@millrace/engine";
import type { BoundsOf, Predicate, Verdict } from "@millrace/ops";
import type { DataFile, LakeField, Snapshot } from "./common/snapshot.ts";

/** A file says nothing of a column that it is not partitioned by, as after the partitioning has changed. */
function partitionBounds(file: DataFile, columns: readonly LakeField[]): BoundsOf {
  const known = columns.filter((column) => file.partition?.some(([name]) => name === column.name));
  const bounds = new Map(known.map((column) => [column.name, { constant: folderValue(file, column) }]));
  return (name) => bounds.get(name);
}

/** The files in which the predicate may be true of some row, by their partition values and then their statistics. */
export async function candidateFiles(snapshot: Snapshot, files: readonly DataFile[], predicate: Predicate) {
  using scope = openPruningScope();
  const columns = snapshot.columns.filter(({ name }) => predicate.columns.includes(name));
  const verdicts = new Map<DataFile["partition"], Verdict>();
  for (const file of files)
    if (!verdicts.has(file.partition))
      verdicts.set(file.partition, predicate.judge(scope, partitionBounds(file, columns)));
  const left = files.filter(({ partition }) => verdicts.get(partition) !== "none");
  const doubtful = new Map(left.flatMap((file) => (verdicts.get(file.partition) === "some" ? [[file.uri, file]] : [])));
  if (doubtful.size === 0) return left;
  const ruledOut = new Set<DataFile>();
  await snapshot.visitBounds(columns, ({ uri, version }, statistics) => {
    const file = doubtful.get(uri);
    // Statistics may leave out the rows that were deleted at the time.
    if (file?.version !== version) return;
    const constants = partitionBounds(file, columns);
    if (predicate.judge(scope, (name) => constants(name) ?? statistics(name)) === "none") ruledOut.add(file);
  });
  return left.filter((file) => !ruledOut.has(file));
}
