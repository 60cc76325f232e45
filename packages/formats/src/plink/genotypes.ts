import { type Arena, allocateFixed, clamp, type DataType, KiB, listVector, MiB, type Scope } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import { type ObjectInfo, type ObjectReader, type ObjectStore, withReader } from "@millrace/storage";
import type { VectorStream } from "../batches.ts";
import type { ByteSink } from "../parquet/file-writer.ts";

export const GENOTYPES = "genotypes";
export const BED_MAGIC = Uint8Array.of(0x6c, 0x1b, 0x01);
const CALL: DataType = { kind: "int8" };
const BATCH_CALLS = 128 * KiB;
const READ_BYTES = MiB;
/** How much of the packed matrix a reader holds at a time. */
export const STRIPE_BYTES = 16 * MiB;

/**
 * A `.bed` file holds one variant after another, each with a byte for every "quad" of four samples. Rows are samples,
 * so reading any means going through the whole file. `turned` is a copy without that cost, for large matrices.
 */
export interface GenotypeMatrix {
  readonly bed: ObjectInfo;
  readonly samples: number;
  readonly variants: number;
  /** Each object holds bands of `bandVariants` variants, and each band one quad after another. */
  readonly turned?: { readonly bandVariants: number; readonly objects: readonly ObjectInfo[] };
}

export const genotypesType = (variants: number): DataType => ({ kind: "list", element: CALL, size: variants });
export const quadsOf = (samples: number): number => Math.ceil(samples / 4);

/** Some quads of some variants. In memory, each quad's variants are side by side. */
interface Block {
  readonly quad: number;
  readonly quads: number;
  readonly variant: number;
  readonly variants: number;
}

async function readFromBed(scope: Scope, reader: ObjectReader, samples: number, block: Block, target: Uint8Array) {
  using own = scope.fork();
  const width = quadsOf(samples);
  const step = clamp(Math.floor(READ_BYTES / width), 1, block.variants);
  const buffer = own.allocate(Uint8Array, step * width);
  for (let done = 0; done < block.variants; done += step) {
    const count = Math.min(step, block.variants - done);
    await reader.read(buffer.subarray(0, count * width), BED_MAGIC.length + (block.variant + done) * width);
    const [from, to] = [buffer.byteOffset + block.quad, target.byteOffset + done];
    kernelsOf(own).transposeBytes(from, width, count, block.quads, to, block.variants);
  }
}

/** Writes the bands of `variants` variants from `first` on, as one of the objects of `turned`. */
export async function turnBands(
  scope: Scope,
  reader: ObjectReader,
  { samples, first, variants, bandVariants }: Record<"samples" | "first" | "variants" | "bandVariants", number>,
  sink: ByteSink,
): Promise<void> {
  const quads = quadsOf(samples);
  const band = scope.allocate(Uint8Array, quads * bandVariants);
  for (let done = 0; done < variants; done += bandVariants) {
    const block = { quad: 0, quads, variant: first + done, variants: Math.min(bandVariants, variants - done) };
    await readFromBed(scope, reader, samples, block, band);
    await sink.write([band.subarray(0, quads * block.variants)]);
  }
}

async function readStripe(scope: Scope, store: ObjectStore, matrix: GenotypeMatrix, block: Block, target: Uint8Array) {
  const { bed, samples, turned } = matrix;
  if (!turned) return withReader(store, bed, (reader) => readFromBed(scope, reader, samples, block, target));
  using own = scope.fork();
  const width = quadsOf(samples);
  const buffer = own.allocate(Uint8Array, block.quads * turned.bandVariants);
  let variant = 0;
  for (const object of turned.objects) {
    const ranges = Array.from({ length: Math.ceil(object.size / width / turned.bandVariants) }, (_, band) => {
      const variants = Math.min(turned.bandVariants, object.size / width - band * turned.bandVariants);
      return {
        variants,
        offset: band * turned.bandVariants * width + block.quad * variants,
        length: block.quads * variants,
      };
    });
    await withReader(store, object, async (reader) => {
      reader.expect?.(ranges);
      for (const { variants, offset, length } of ranges) {
        await reader.read(buffer.subarray(0, length), offset);
        for (let quad = 0; quad < block.quads; quad++)
          target.set(buffer.subarray(quad * variants, (quad + 1) * variants), quad * block.variants + variant);
        variant += variants;
      }
    });
  }
}

/** The genotypes of `count` samples from `first` on: for each variant, how many of the first allele, or missing. */
export async function* readGenotypes(
  store: ObjectStore,
  arena: Arena,
  matrix: GenotypeMatrix,
  first: number,
  count: number,
): VectorStream {
  const { variants } = matrix;
  using scope = arena.open("the reader of the genotypes");
  using batch = scope.fork();
  const end = first + count;
  const stripeBytes = Math.min(STRIPE_BYTES, arena.capacity / 6);
  const mostQuads = clamp(Math.floor(stripeBytes / variants), 1, quadsOf(count) + 1);
  const stripe = scope.allocate(Uint8Array, mostQuads * variants);
  for (let sample = first; sample < end; ) {
    const quad = Math.floor(sample / 4);
    const quads = Math.min(mostQuads, quadsOf(end) - quad);
    await readStripe(scope, store, matrix, { quad, quads, variant: 0, variants }, stripe);
    for (const stop = Math.min(end, 4 * (quad + quads)); sample < stop; ) {
      batch.reset();
      const rows = clamp(Math.floor(BATCH_CALLS / variants), 1, stop - sample);
      const valid = batch.allocate(Uint8Array, rows * variants);
      const calls = allocateFixed(batch, CALL, rows * variants, valid);
      const offsets = batch.zeros(Int32Array, rows + 1);
      for (let row = 0; row < rows; row++, sample++) {
        const [at, packed] = [row * variants, stripe.byteOffset + (Math.floor(sample / 4) - quad) * variants];
        kernelsOf(batch).unpackCalls(
          packed,
          variants,
          sample % 4,
          calls.values.byteOffset + 4 * at,
          valid.byteOffset + at,
        );
        offsets[row + 1] = at + variants;
      }
      yield listVector(genotypesType(variants), offsets, calls);
    }
  }
}
