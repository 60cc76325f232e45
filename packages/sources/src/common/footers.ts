import { loadAhead, located, sumOf } from "@millrace/core";
import { type FileRef, footersAtOnce, type StoredFile, type StoredTable } from "@millrace/engine";
import { type Footer, readFooter } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";

/** Column sizes are estimated from the largest row group of about this many files. */
const SAMPLED_FILES = 16;

function sampleRowBytes(footer: Footer, { mapping = {} }: FileRef, rowBytes: Map<string, number>): void {
  const rows = footer.groupRows.reduce((a, b) => Math.max(a, b), 0);
  const group = footer.groupRows.indexOf(rows);
  const names = new Map(Object.entries(mapping).map(([name, place]) => [place?.stored, name]));
  for (const { name: stored, leaves } of rows > 0 ? footer.fields : []) {
    const name = names.get(stored) ?? stored;
    const bytes = sumOf(leaves, (leaf) => footer.chunk(group, leaf.index).uncompressedSize);
    rowBytes.set(name, Math.max(rowBytes.get(name) ?? 0, bytes / rows));
  }
}

interface FooterReading<File> {
  /** Finds the version to read. */
  pin(file: File): Promise<ObjectInfo> | ObjectInfo;
  /** Called for each file in order. */
  describe(footer: Footer, object: ObjectInfo, file: File): FileRef;
}

/** Reads every footer once, and keeps only what planning needs. */
export async function readFooters<File>(
  store: ObjectStore,
  given: readonly File[],
  { pin, describe }: FooterReading<File>,
): Promise<StoredTable> {
  const files: StoredFile[] = [];
  const rowBytes = new Map<string, number>();

  async function load(file: File) {
    const object = await pin(file);
    return { file, object, footer: await withReader(store, object, (reader) => readFooter(reader)) };
  }

  async function add(some: readonly File[], atOnce: number): Promise<void> {
    for await (const { file, object, footer } of loadAhead(some, atOnce, load)) {
      located(object.uri, () => {
        const ref = describe(footer, object, file);
        if (files.length % Math.ceil(given.length / SAMPLED_FILES) === 0) sampleRowBytes(footer, ref, rowBytes);
        files.push({ ref, groupRows: footer.groupRows });
      });
    }
  }

  await add(given.slice(0, 1), 1);
  await add(given.slice(1), footersAtOnce(rowBytes.size));
  return { files, rowBytes };
}
