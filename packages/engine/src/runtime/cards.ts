import { formatSize, GiB, MiB, parseSize, quote, usageError } from "@millrace/core";
import type { Card, GpuOptions } from "@millrace/gpu";
import { MEMORY_FLOOR, type Reservation } from "./memory-budget.ts";
import type { DeviceSettings, Settings } from "./settings.ts";

/** What the engine adds to the user's settings on their way to a thread. */
export interface GpuSettings extends DeviceSettings {
  /** Set by `chooseCard`. */
  readonly card?: Card;
  /** Set where `auto` took the card, so that the results of `Kernel` do not depend on its choice. */
  readonly statisticsOnly?: boolean;
  /** A job's own limit on a worker. The lower of this and `memory` applies. */
  readonly jobMemory?: DeviceSettings["memory"];
}

const LEAST_THREAD_CAP = 4 * MiB;
/** A smaller share would only make tables spill. */
const GOOD_THREAD_CAP = 16 * MiB;
/** Of the memory that is free. */
const DEFAULT_FRACTION = 0.8;
/** What a fraction is taken of where the card's memory cannot be read, and for a software driver, which has none. */
const ASSUMED_CARD_BYTES = GiB;
const ASSUMED_SOFTWARE_BYTES = 80 * MiB;
/** Resident in the host's memory: Dawn with the driver's libraries, and the thread that owns the card. */
const DRIVER_BYTES = 156 * MiB;
/** The parcels in which a thread sends its batches, and its part of a further device. */
const DRIVER_THREAD_BYTES = 36 * MiB;
/** A device's thread copies all that these upload, and keeps up with no more. */
const THREADS_PER_DEVICE = 6;
/** Each costs a card over 100 ms to open and close, and has a context there that no cap can count. */
const MOST_DEVICES = 4;
/** One thread's part of a GPU job, at the least: its arena and isolate, and its parcels. */
const GPU_THREAD_BYTES = 96 * MiB + DRIVER_THREAD_BYTES;

let gpu: typeof import("@millrace/gpu") | undefined;

/** A job on the CPU never does. Threads that start afterwards share its lock on the driver. */
export async function loadGpu(): Promise<NonNullable<typeof gpu>> {
  gpu ??= await import("@millrace/gpu");
  return gpu;
}

/** For code that has a card, and so runs after `loadGpu`. */
export const loadedGpu = (): NonNullable<typeof gpu> => gpu!;

const isFraction = (limit: number | string): limit is number => typeof limit === "number" && limit <= 1;

const isSoftware = ({ card, allowSoftware }: GpuSettings): boolean => card?.software ?? allowSoftware;

/** The cap in bytes. */
export function capFor(settings: GpuSettings): number {
  const { memory, jobMemory, card } = settings;
  const assumed = isSoftware(settings) ? ASSUMED_SOFTWARE_BYTES : ASSUMED_CARD_BYTES;
  const { totalBytes = assumed, freeBytes = assumed } = card?.memory ?? {};
  const bytesOf = (limit: number | string) =>
    isFraction(limit) ? Math.floor(limit * totalBytes) : parseSize(limit, "deviceMemory");
  const own = memory === undefined ? Math.floor(DEFAULT_FRACTION * freeBytes) : bytesOf(memory);
  const cap = Math.min(own, jobMemory === undefined ? own : bytesOf(jobMemory));
  if (card?.memory && (cap > freeBytes || (memory === undefined && own < LEAST_THREAD_CAP))) {
    throw usageError(
      `GPU ${card.index}, ${quote(card.name)}, has ${formatSize(freeBytes)} free of ${formatSize(totalBytes)}, and ` +
        `the job needs ${formatSize(Math.max(cap, LEAST_THREAD_CAP))}. Lower --device-memory, stop what else uses ` +
        "the card, or choose another with --gpu.",
    );
  }
  if (cap >= LEAST_THREAD_CAP) return cap;
  throw usageError(`deviceMemory comes to ${formatSize(cap)}. The smallest limit is --device-memory 4MiB.`);
}

export const MOST_FED_THREADS = MOST_DEVICES * THREADS_PER_DEVICE;

export const devicesFor = (threads: number): number => Math.min(MOST_DEVICES, Math.ceil(threads / THREADS_PER_DEVICE));

/** How this many threads share the card that `chooseCard` settled on. */
export function gpuOptionsFor(settings: GpuSettings, threads: number): GpuOptions {
  const { name, pin, bufferBytes } = settings.card!;
  const share = { capBytes: capFor(settings), threads, devices: devicesFor(threads), bufferBytes };
  return { name, pin, ...share, ledger: loadedGpu().createLedger(), statisticsOnly: settings.statisticsOnly };
}

/** The cards that `--gpu` can name, the best first. Never empty. */
export async function listCards({ allowSoftware }: DeviceSettings): Promise<Card[]> {
  const { surveyGpus, usableCards } = await loadGpu();
  return usableCards(await surveyGpus(), allowSoftware);
}

/** Settles which card the settings mean, and that it has room for the cap. */
export async function chooseCard(settings: GpuSettings): Promise<GpuSettings & { readonly card: Card }> {
  const cards = await listCards(settings);
  const { index = 0 } = settings;
  const visible = process.env.CUDA_VISIBLE_DEVICES;
  if (index >= cards.length) {
    const listing = cards.map(
      ({ index, name, memory }) =>
        `${index} is ${quote(name)}${memory ? ` with ${formatSize(memory.totalBytes)}` : ""}`,
    );
    const among = visible === undefined ? "" : ` with CUDA_VISIBLE_DEVICES=${quote(visible)}`;
    throw usageError(`There is no GPU ${index}${among}: ${listing.join(", ")}.`);
  }
  const { routeTo } = await loadGpu();
  const card = await routeTo(cards[index], settings.index !== undefined || visible !== undefined);
  const chosen = { ...settings, kind: "gpu" as const, card };
  capFor(chosen);
  return chosen;
}

/**
 * The settings of a pool of threads that uses a GPU. The driver's resident memory is reserved, and so are a software
 * driver's buffers. The threads divide the cap.
 */
export function shareDevice<Given extends Pick<Settings, "memoryBytes" | "threads" | "device">>(
  given: Given & { readonly reservations?: readonly Reservation[] },
): Given & { readonly reservations?: readonly Reservation[] } {
  const device: GpuSettings = given.device;
  // A malformed limit is a mistake even where no GPU will use it.
  if (typeof device.memory === "string") parseSize(device.memory, "deviceMemory");
  if (device.kind !== "gpu") return given;
  const cap = capFor(device);
  const fixedBytes = DRIVER_BYTES + (isSoftware(device) ? cap : 0);
  const leastBytes = MEMORY_FLOOR + fixedBytes + DRIVER_THREAD_BYTES;
  if (given.memoryBytes < leastBytes) {
    throw usageError(
      `memory is ${formatSize(given.memoryBytes)}, which leaves too little beside the GPU's driver. ` +
        `The smallest limit is --memory ${Math.ceil(leastBytes / MiB)}MiB, or use --device cpu.`,
    );
  }
  const affordable = 1 + Math.floor((given.memoryBytes - leastBytes) / GPU_THREAD_BYTES);
  const threads = Math.max(1, Math.min(given.threads, affordable, Math.floor(cap / GOOD_THREAD_CAP)));
  const driver = { owner: "the GPU's driver", processBytes: fixedBytes, threadBytes: DRIVER_THREAD_BYTES };
  return { ...given, threads, reservations: [...(given.reservations ?? []), driver] };
}
