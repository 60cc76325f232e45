import { type Arena, allocateFixed, clamp, type DataType, KiB, listVector, MiB, type Scope } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import type { ObjectReader } from "@millrace/storage";
import type { VectorStream } from "../batches.ts";

export const GENOTYPES = "genotypes";
export const BED_MAGIC = Uint8Array.of(0x6c, 0x1b, 0x01);
const CALL: DataType = { kind: "int8" };
const BATCH_CALLS = 128 * KiB;
/** Steps read their constants for each variant once in a batch, so a batch has a few rows however long they are. */
const LEAST_BATCH_ROWS = 4;
/** A call and its validity. */
const CALL_BYTES = 5;
const READ_BYTES = MiB;

export const genotypesType = (variants: number): DataType => ({ kind: "list", element: CALL, size: variants });
export const quadsOf = (samples: number): number => Math.ceil(samples / 4);

/** Some quads of some variants. A quad is four samples, whose calls for one variant share a byte. */
export interface Tile {
  readonly quad: number;
  readonly quads: number;
  readonly variant: number;
  readonly variants: number;
}

/**
 * Reads a tile of a `.bed` file, transposed so that each quad's variants are side by side. The file holds one variant
 * after another, so this goes through all the quads of those variants.
 */
export async function readTile(scope: Scope, reader: ObjectReader, samples: number, tile: Tile, target: Uint8Array) {
  using own = scope.fork();
  const width = quadsOf(samples);
  const step = clamp(Math.floor(READ_BYTES / width), 1, tile.variants);
  const buffer = own.allocate(Uint8Array, step * width);
  for (let done = 0; done < tile.variants; done += step) {
    const count = Math.min(step, tile.variants - done);
    await reader.read(buffer.subarray(0, count * width), BED_MAGIC.length + (tile.variant + done) * width);
    const [from, to] = [buffer.byteOffset + tile.quad, target.byteOffset + done];
    kernelsOf(own).transposeBytes(from, width, count, tile.quads, to, tile.variants);
  }
}

/** The packed calls by stripes, each of `stripeQuads` quads and every variant. */
export interface Stripes {
  readonly variants: number;
  readonly stripeQuads: number;
  /** What a batch of unpacked rows may take, if it has more than one. */
  readonly batchBytes: number;
  /** The quads lie within one stripe. */
  read(scope: Scope, tile: Tile, target: Uint8Array): Promise<void>;
}

/** The genotypes of `count` samples from `first` on: for each variant, how many of the first allele, or missing. */
export async function* readGenotypes(arena: Arena, stripes: Stripes, first: number, count: number): VectorStream {
  const { variants, stripeQuads, batchBytes } = stripes;
  const batchRows = Math.max(BATCH_CALLS / variants, Math.min(LEAST_BATCH_ROWS, batchBytes / (CALL_BYTES * variants)));
  using scope = arena.open("the reader of the genotypes");
  using batch = scope.fork();
  const end = first + count;
  const stripe = scope.allocate(Uint8Array, Math.min(stripeQuads, quadsOf(count) + 1) * variants);
  for (let sample = first; sample < end; ) {
    const quad = Math.floor(sample / 4);
    const quads = Math.min(stripeQuads - (quad % stripeQuads), quadsOf(end) - quad);
    await stripes.read(scope, { quad, quads, variant: 0, variants }, stripe);
    for (const stop = Math.min(end, 4 * (quad + quads)); sample < stop; ) {
      batch.reset();
      const rows = clamp(Math.floor(batchRows), 1, stop - sample);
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
