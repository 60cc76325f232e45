import { MiB } from "@millrace/core";
import { ParquetFileWriter } from "@millrace/formats";
import { type ObjectInfo, streamRange, writeObject } from "@millrace/storage";
import type { StoredFile } from "../input/table.ts";
import type { TaskType } from "../tasks/task.ts";

export interface AssembleInput {
  readonly workflow: string;
  readonly uri: string;
  /** Files of a few columns each, which have the same row groups. */
  readonly pieces: readonly ObjectInfo[];
  readonly groupRows: readonly number[];
}

/** Joins encoded column chunks into one file, without decoding them. */
export const assembleTask: TaskType<AssembleInput, StoredFile> = {
  kind: "assemble",
  async run({ workflow, uri, pieces, groupRows }, context) {
    const { outputs } = (await context.workflow(workflow)).program;
    const positions = new Map(outputs.map(({ name }, at) => [name, at]));
    using scope = context.arena.open("joining columns");
    const buffer = scope.allocate(Uint8Array, MiB / 2);
    const ref = await writeObject(context.store, uri, async (sink) => {
      const file = new ParquetFileWriter(sink, outputs);
      for (const [group, rows] of groupRows.entries()) {
        for (const piece of pieces) {
          const { reader, footer } = await context.scanner.open(piece);
          for (const { name, leaves } of footer.fields) {
            for (const [at, leaf] of leaves.entries()) {
              const chunk = footer.chunk(group, leaf.index);
              reader.expect?.([{ offset: chunk.offset, length: chunk.size }]);
              await streamRange(reader, chunk.offset, chunk.size, buffer, (bytes) => file.write([bytes]));
              file.endChunk(file.layout[positions.get(name)!].leaves[at], chunk);
            }
          }
        }
        file.endGroup(rows);
        context.advance(rows);
      }
      await file.finish();
    });
    context.keep(ref);
    return { ref, groupRows };
  },
};
