// Rows are samples, and reading any from a `.bed` file means going through all of it. So a large one is transposed
// into scratch, still packed: a band of variants at a time, with a block for each stripe of samples.
import { BINARY, type BytesVector, type Scope } from "@millrace/core";
import { batchSizes, type ColumnReader, type ReadContext, type Run, readRun } from "@millrace/engine";
import { readGenotypes, readTile, type Stripes, type Tile } from "@millrace/formats";
import { type ObjectInfo, withReader } from "@millrace/storage";

export interface GenotypeMatrix {
  readonly bed: ObjectInfo;
  readonly samples: number;
  readonly variants: number;
  readonly stripeQuads: number;
  /** In the order of the variants. Without them, the `.bed` file is read in place. */
  readonly transposed?: readonly Bands[];
}

/** Bands of one size, so that the place of each block follows from its band and stripe, and need not be listed. */
export interface Bands {
  readonly run: Run;
  readonly count: number;
  readonly bandVariants: number;
}

/**
 * The run of one stripe: its block of each band. Only the last stripe's blocks may be smaller than the others. A block
 * of one byte array has nothing to narrow, so it is as large in scratch as in memory.
 */
function stripeRun({ run, count }: Bands, stripe: number): Run {
  const bandBytes = run.ranges[0].length / count;
  const start = stripe * run.blockBytes;
  const length = Math.min(run.blockBytes, bandBytes - start);
  const ranges = Array.from({ length: count }, (_, band) => ({ offset: band * bandBytes + start, length }));
  return { ...run, ranges, rows: count };
}

/** Reads every variant of some quads of one stripe. */
async function readStripe(
  context: ReadContext,
  scope: Scope,
  { bed, samples, stripeQuads, transposed }: GenotypeMatrix,
  tile: Tile,
  target: Uint8Array,
): Promise<void> {
  if (!transposed) return withReader(context.store, bed, (reader) => readTile(scope, reader, samples, tile, target));
  let variant = 0;
  for (const bands of transposed) {
    const width = bands.bandVariants;
    for await (const { columns } of readRun(context, stripeRun(bands, Math.floor(tile.quad / stripeQuads)), [BINARY])) {
      const calls = (columns[0] as BytesVector).bytes.subarray((tile.quad % stripeQuads) * width);
      for (let quad = 0; quad < tile.quads; quad++)
        target.set(calls.subarray(quad * width, (quad + 1) * width), quad * tile.variants + variant);
      variant += width;
    }
  }
}

export const readGenotypeColumn: ColumnReader = (resources, input, first, rows) => {
  const matrix = input as GenotypeMatrix;
  const read: Stripes["read"] = (scope, tile, target) => readStripe(resources, scope, matrix, tile, target);
  const batchBytes = batchSizes(resources.arena.capacity).inputBytes;
  return readGenotypes(resources.arena, { ...matrix, batchBytes, read }, first, rows);
};
