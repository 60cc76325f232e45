import { existsSync } from "node:fs";
import { ParquetFileWriter, readFooter } from "@millrace/formats";
import { storage, streamRange, withReader, writeObject } from "@millrace/storage";

/** A file of another's row groups several times over. The pages are copied as they are, which takes seconds. */
export async function repeatGroups(source, times, path) {
  if (existsSync(path)) return path;
  const buffer = new Uint8Array(1 << 20);
  await withReader(storage, await storage.stat(source), async (reader) => {
    const footer = await readFooter(reader);
    await writeObject(storage, path, async (sink) => {
      const file = new ParquetFileWriter(sink, footer.fields);
      for (const group of Array(times)
        .fill([...footer.groupRows.keys()])
        .flat()) {
        for (const [column, { leaves }] of file.layout.entries()) {
          const chunk = footer.chunk(group, column);
          await streamRange(reader, chunk.offset, chunk.size, buffer, (bytes) => file.write([bytes]));
          file.endChunk(leaves[0], chunk);
        }
        file.endGroup(footer.groupRows[group]);
      }
      await file.finish();
    });
  });
  return path;
}
