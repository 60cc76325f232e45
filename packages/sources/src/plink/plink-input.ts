import { createHash } from "node:crypto";
import { type Arena, clamp, dataError, GiB, listNames, MiB, plainColumn, usageError } from "@millrace/core";
import { batchSizes, type Job, type StoredTable, type TableSource } from "@millrace/engine";
import { BED_MAGIC, GENOTYPES, genotypesType, quadsOf, readSidecar } from "@millrace/formats";
import { type ObjectInfo, type ObjectStore, withReader } from "@millrace/storage";
import { StagedTables } from "../common/staging.ts";
import { readText, sniffingArena, unwrap, type WrappedFile } from "../text/wrapped-file.ts";
import { SAMPLE_FIELDS } from "./samples.ts";
import { samplesTask, transposeTask } from "./tasks.ts";
import type { Bands, GenotypeMatrix } from "./transposed.ts";

/** A `.bed` file is read as it is if that means going through it no more than this many times. */
const MOST_PASSES = 4;
/** How much of the packed matrix is held at a time: a band of variants, or a stripe of samples. */
const TILE_BYTES = 16 * MiB;
/** Few, since the description of every task that reads the genotypes lists what these wrote. */
const MOST_TASKS = 16;

type BedFile = Pick<GenotypeMatrix, "bed" | "samples" | "variants">;

async function countRecords(
  store: ObjectStore,
  arena: Arena,
  uri: string,
  kind: "fam" | "bim",
  visit?: (fields: readonly string[]) => void,
) {
  const ref = await store.stat(uri);
  if (!ref) throw usageError(`There is no ${uri}. A .bed file needs its .bim and .fam files beside it.`);
  const file = await unwrap(store, arena, ref, undefined);
  let count = 0;
  await readText(store, arena, file, {}, (window) =>
    readSidecar(window, kind, (records) => {
      count += records.length;
      if (visit) records.forEach(visit);
    }),
  );
  return { file, count };
}

async function checkBed(store: ObjectStore, { bed, samples, variants }: BedFile): Promise<void> {
  const head = Buffer.alloc(BED_MAGIC.length);
  if (bed.size >= head.length) await withReader(store, bed, (reader) => reader.read(head, 0));
  if (!head.equals(BED_MAGIC))
    throw dataError(
      `${bed.uri} is not a PLINK 1 .bed file in variant-major order. Write it again with plink --make-bed.`,
    );
  const expected = BED_MAGIC.length + variants * quadsOf(samples);
  if (bed.size !== expected || variants === 0) {
    throw dataError(
      `${bed.uri} has ${bed.size} bytes, but the ${samples} samples of its .fam and the ${variants} variants of its .bim make ${expected}. It is truncated, or the three files do not belong together.`,
    );
  }
}

function transpose(job: Job, matrix: GenotypeMatrix, tileBytes: number): Promise<Bands[]> {
  const { bed, samples, variants } = matrix;
  const { parallelism, tuning } = job.capacity;
  const bandVariants = clamp(Math.floor((tuning.tableBytes ?? tileBytes) / quadsOf(samples)), 1, variants);
  const whole = Math.floor(variants / bandVariants);
  const step = Math.ceil(whole / Math.min(MOST_TASKS, Math.max(parallelism, Math.ceil(bed.size / GiB))));
  const shares = Array.from({ length: Math.ceil(whole / step) }, (_, at) => ({
    firstVariant: at * step * bandVariants,
    count: Math.min(step, whole - at * step),
    bandVariants,
  }));
  const rest = variants % bandVariants;
  if (rest > 0) shares.push({ firstVariant: variants - rest, count: 1, bandVariants: rest });
  return job.all(shares.map((share) => job.run(transposeTask, { matrix, ...share }, share.count * share.bandVariants)));
}

async function stage(job: Job, file: BedFile, fam: WrappedFile): Promise<StoredTable> {
  const { samples, variants, bed } = file;
  const tileBytes = Math.min(TILE_BYTES, batchSizes(job.capacity.arenaBytes).readerBytes);
  const groupRows = job.capacity.tuning.taskRows ?? 4 * clamp(Math.floor(tileBytes / variants), 1, MiB / 4);
  const matrix = { ...file, stripeQuads: quadsOf(groupRows) };
  job.meter.showProgress("read genotypes");
  const ids = await job.run(samplesTask, { fam, groupRows }, 0);
  const transposed = samples > MOST_PASSES * groupRows ? await transpose(job, matrix, tileBytes) : undefined;
  return {
    files: [
      {
        ...ids,
        source: bed.uri,
        ref: { ...ids.ref, external: { column: GENOTYPES, reader: "plink", input: { ...matrix, transposed } } },
      },
    ],
    rowBytes: new Map([[GENOTYPES, variants]]),
    sourceRows: [samples, 0, 0],
  };
}

/** One row for each sample of a `.bed` file, which may be named by any of its three files. */
export async function openPlink(store: ObjectStore, files: readonly ObjectInfo[]): Promise<TableSource> {
  const prefixes = [...new Set(files.flatMap(({ uri }) => /^(.*)\.(?:bed|bim|fam)$/s.exec(uri)?.[1] ?? []))];
  if (prefixes.length > 1)
    throw usageError(
      `The input has several PLINK filesets: ${listNames(prefixes)}. Open one, or merge them with plink --merge-list.`,
    );
  const bed = prefixes.length > 0 ? await store.stat(`${prefixes[0]}.bed`) : undefined;
  if (!bed)
    throw usageError(`${files[0].uri} is not part of a PLINK fileset, which is NAME.bed, NAME.bim and NAME.fam.`);
  const arena = sniffingArena();
  const fam = await countRecords(store, arena, `${prefixes[0]}.fam`, "fam");
  const [ids, alleles] = [createHash("sha256"), createHash("sha256")];
  const bim = await countRecords(store, arena, `${prefixes[0]}.bim`, "bim", (fields) => {
    // A variant is known by its id, since positions change between builds of the genome. Some have none.
    ids.update(`${fields[1] === "." ? `${fields[0]}:${fields.at(-3)}` : fields[1]}\n`);
    alleles.update(`${fields.at(-2)} ${fields.at(-1)}\n`.toUpperCase());
  });
  const variants = { ids: ids.digest("hex"), alleles: alleles.digest("hex") };
  const matrix = { bed, samples: fam.count, variants: bim.count };
  await checkBed(store, matrix);
  const refs = [bed, bim.file.ref, fam.file.ref];
  const staged = new StagedTables();
  return {
    schema: [
      ...SAMPLE_FIELDS.map(plainColumn),
      { ...plainColumn({ name: GENOTYPES, type: genotypesType(bim.count) }), variants },
    ],
    files: refs,
    identity: refs,
    warnings: [],
    conversion: "read genotypes",
    materialize: (job) => staged.get(job, refs, () => stage(job, matrix, fam.file)),
  };
}
