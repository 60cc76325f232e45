import { BINARY, bytesVector } from "@millrace/core";
import { SpillWriter, type TaskCode } from "@millrace/engine";
import { quadsOf, readTile } from "@millrace/formats";
import { withReader } from "@millrace/storage";
import type { Bands, GenotypeMatrix } from "./transposed.ts";

export interface TransposeInput extends Omit<Bands, "run"> {
  readonly matrix: GenotypeMatrix;
  readonly firstVariant: number;
}

export const transposeBands: TaskCode<TransposeInput, Bands> = async (
  { matrix: { bed, samples, stripeQuads }, firstVariant, count, bandVariants },
  context,
) => {
  using scope = context.arena.open("the reader of the genotypes");
  // Like any converted input, the copy outlives a fit, and is no spill.
  await using writer = await SpillWriter.open({
    ...context,
    newUri: () => context.newUri("tables"),
    addSpilled() {},
  });
  const quads = quadsOf(samples);
  const band = scope.allocate(Uint8Array, quads * bandVariants);
  await withReader(context.store, bed, async (reader) => {
    for (let at = 0; at < count; at++) {
      const tile = { quad: 0, quads, variant: firstVariant + at * bandVariants, variants: bandVariants };
      await readTile(scope, reader, samples, tile, band);
      for (let quad = 0; quad < quads; quad += stripeQuads) {
        const calls = band.subarray(quad * bandVariants, (quad + stripeQuads) * bandVariants);
        await writer.append(0, [bytesVector(BINARY, Int32Array.of(0, calls.length), calls, null)]);
      }
      context.advance(bandVariants);
    }
  });
  const [run] = await writer.finish(1);
  context.keep(run.object);
  return { run, count, bandVariants };
};
