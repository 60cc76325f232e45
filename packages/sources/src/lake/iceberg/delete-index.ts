import type { DeleteFile, DeleteFiles } from "../common/snapshot.ts";
import { CONTENT, type ManifestEntry } from "./manifests.ts";
import { valueFor } from "./values.ts";

/** The field id of the column in which a file of position deletes names data files. */
const FILE_PATH_ID = 2147483546;
const NONE: readonly DeleteFile[] = [];

export const partitionKey = ({ spec, partition }: ManifestEntry): string =>
  JSON.stringify([
    spec,
    partition.map((value) => (Buffer.isBuffer(value) ? value.toString("hex") : value === null ? null : String(value))),
  ]);

/** The one data file that a file of position deletes is for, if its metadata tells. */
function onlyTarget({ referenced_data_file, lower_bounds, upper_bounds }: ManifestEntry): string | undefined {
  const [lower, upper] = [lower_bounds, upper_bounds].map((bounds) => valueFor(bounds, FILE_PATH_ID)?.toString());
  return referenced_data_file ?? (lower === upper ? lower : undefined);
}

function append(lists: Map<string, DeleteFile[]>, key: string, file: DeleteFile): void {
  if (!lists.get(key)?.push(file)) lists.set(key, [file]);
}

/** Finds the delete files that may apply to a data file. */
export class DeleteIndex {
  size = 0;
  readonly #everywhere: DeleteFile[] = [];
  readonly #byPartition = new Map<string, DeleteFile[]>();
  readonly #byPath = new Map<string, DeleteFile[]>();
  readonly #shared = new Map<string, readonly DeleteFile[]>();

  add(entry: ManifestEntry, file: Omit<DeleteFile, "through">, isUnpartitioned: boolean): void {
    this.size++;
    const isByValue = entry.content === CONTENT.equalityDeletes;
    // An upsert commits a row together with the delete of its earlier values.
    const deletes = { ...file, through: entry.sequence - Number(isByValue) };
    const target = isByValue ? undefined : onlyTarget(entry);
    if (target !== undefined) append(this.#byPath, target, deletes);
    else if (isByValue && isUnpartitioned) this.#everywhere.push(deletes);
    else append(this.#byPartition, partitionKey(entry), deletes);
  }

  /** Once all are added. */
  find(path: string, partition: string, sequence: number): DeleteFiles | undefined {
    if (!this.#shared.has(partition)) {
      const local = this.#byPartition.get(partition);
      this.#shared.set(partition, local ? [...local, ...this.#everywhere] : this.#everywhere);
    }
    const [shared, own] = [this.#shared.get(partition)!, this.#byPath.get(path) ?? NONE];
    const applies = ({ through }: DeleteFile) => sequence <= through;
    return own.some(applies) || shared.some(applies) ? { path, sequence, shared, own } : undefined;
  }
}
