import { GiB, MiB } from "@millrace/core";

/** Kernels address a table's bytes with 32 bits, and one dispatch must cover its slots. */
const LARGEST_SLAB_BYTES = GiB;
const LARGEST_TRANSFER_BYTES = 8 * MiB;
/** Far less comes back than is sent, and these buffers take the host's memory too. */
const LARGEST_READ_BYTES = 4 * MiB;
/** In each direction, so that the host works on while earlier transfers travel. */
export const TRANSFERS_IN_FLIGHT = 3;

export interface CardShare {
  /** For the whole process. Each of its threads needs 4 MiB. */
  readonly capBytes: number;
  /** How many threads divide the cap. */
  readonly threads: number;
  /** How many devices they are spread over. */
  readonly devices: number;
  /** The largest buffer that the adapter binds. */
  readonly bufferBytes: number;
}

export interface Division {
  readonly transferBytes: number;
  readonly readBytes: number;
  /** For gpu.js, on each device. */
  readonly userBytes: number;
  /** For each thread's pool. */
  readonly poolBytes: number;
  readonly slabBytes: number;
}

/** Both ends of a link work this out, so that a thread can start before the card is open. */
export function divideCap({ capBytes, threads, devices, bufferBytes }: CardShare): Division {
  const slabBytes = Math.min(LARGEST_SLAB_BYTES, bufferBytes);
  const userBytes = Math.min(8 * MiB, Math.floor(capBytes / devices / 8));
  const ownBytes = capBytes - devices * userBytes;
  const fitting = 2 ** Math.floor(Math.log2(ownBytes / threads / 28));
  const transferBytes = Math.min(LARGEST_TRANSFER_BYTES, slabBytes / 2, fitting);
  const readBytes = Math.min(transferBytes, LARGEST_READ_BYTES);
  const inTransit = transferBytes + TRANSFERS_IN_FLIGHT * (transferBytes + readBytes);
  return {
    transferBytes,
    readBytes,
    userBytes,
    poolBytes: Math.floor((ownBytes - devices * inTransit) / threads),
    slabBytes,
  };
}
