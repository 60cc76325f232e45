// A job is named after its input, so a rerun finds the finished tasks of a killed one only if it reads the same version.
import { Dataset } from "@millrace/api/classes";
import { fingerprint, mayBeResumed, Scratch, type TableSnapshot } from "@millrace/engine";
import { readJson, resolveUri, storage, writeJson } from "@millrace/storage";

export interface PinnedCommand {
  /** Its inputs, its workflow, and where it writes. */
  readonly identity: unknown;
  readonly scratch: string | undefined;
  readonly signal: AbortSignal | undefined;
  open(pin?: TableSnapshot["reopen"]): Promise<Dataset>;
}

/**
 * Opens a command's input for `work`. If that is a table, its version is noted in scratch until the command ends,
 * and a rerun of one that was cut short reads the noted version. `work` is then given a warning that says so.
 */
export async function withPinnedVersion<Result>(
  { identity, scratch: base, signal, open }: PinnedCommand,
  work: (dataset: Dataset, warnings: readonly string[]) => Promise<Result>,
): Promise<Result> {
  let dataset = await open();
  const latest = Dataset.inputOf(dataset).snapshot;
  if (!latest) return work(dataset, []);
  const scratch = await Scratch.open(storage, base && resolveUri(base), fingerprint([latest.id, identity]), signal);
  try {
    const uri = `${scratch.folder}/shared/version.json`;
    const earlier = scratch.isResumed ? await readJson<TableSnapshot>(storage, uri).catch(() => undefined) : undefined;
    if (!earlier) await writeJson(storage, uri, latest);
    const isBehind = earlier !== undefined && earlier.version !== latest.version;
    if (isBehind) dataset = await open(earlier.reopen);
    const warning = `This job was cut short on version ${earlier?.version} of ${latest.uri}, and resumed on it. Run it again for version ${latest.version}.`;
    const result = await work(dataset, isBehind ? [warning] : []);
    await scratch.remove();
    return result;
  } catch (error) {
    await (mayBeResumed(error) ? scratch.release() : scratch.remove()).catch(() => {});
    throw error;
  }
}
