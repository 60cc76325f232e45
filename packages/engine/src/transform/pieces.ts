import { MiB } from "@millrace/core";
import type { ParquetFileWriter } from "@millrace/formats";
import { type ObjectInfo, streamRange } from "@millrace/storage";
import type { TaskContext } from "../tasks/task.ts";

/**
 * Copies the next row group's column chunks into a file, without decoding them. `pieces` are files of a few of its
 * columns each, with the same row groups.
 */
export async function copyPieces(
  { arena, scanner }: TaskContext,
  pieces: readonly ObjectInfo[],
  file: ParquetFileWriter,
): Promise<void> {
  if (pieces.length === 0) return;
  const positions = new Map(file.fields.map(({ name }, at) => [name, at]));
  using scope = arena.open("joining columns");
  const buffer = scope.allocate(Uint8Array, MiB / 2);
  for (const piece of pieces) {
    const { reader, footer } = await scanner.open(piece);
    for (const { name, leaves } of footer.fields) {
      for (const [at, leaf] of leaves.entries()) {
        const chunk = footer.chunk(file.groupRows.length, leaf.index);
        reader.expect?.([{ offset: chunk.offset, length: chunk.size }]);
        await streamRange(reader, chunk.offset, chunk.size, buffer, (bytes) => file.write([bytes]));
        file.endChunk(file.layout[positions.get(name)!].leaves[at], chunk);
      }
    }
  }
}
