import { formatSize, GiB, MiB, parseSize, quote, usageError } from "@millrace/core";
import type { Adapter } from "@millrace/gpu";
import { MEMORY_FLOOR, type Reservation } from "./memory-budget.ts";
import type { DeviceSettings, Settings } from "./settings.ts";

/** What the engine adds to the user's settings on their way to a thread. */
export interface GpuSettings extends DeviceSettings {
  /** The card's name, and its place in `listAdapters`. By default, the first. */
  readonly adapter?: string;
  readonly index?: number;
  /** A job's own limit on a worker. The lower of this and `memory` applies. */
  readonly jobMemory?: DeviceSettings["memory"];
  /** Set by `shareDevice`. */
  readonly sharing?: { readonly threads: number; readonly ledger: BigInt64Array };
}

const LEAST_THREAD_CAP = 4 * MiB;
/** A smaller share would only make tables spill. */
const GOOD_THREAD_CAP = 16 * MiB;
const DEFAULT_FRACTION = 0.8;
/** What a fraction is taken of where the card's memory cannot be read, and for a software driver, which has none. */
const ASSUMED_CARD_BYTES = GiB;
const ASSUMED_SOFTWARE_BYTES = 80 * MiB;
/** Resident in the host's memory: Dawn with the driver's libraries, then each thread's device and compiled kernels. */
const DRIVER_BYTES = 128 * MiB;
const DRIVER_THREAD_BYTES = 64 * MiB;
/** One thread's part of a GPU job, at the least: its arena and isolate, and its device. */
const GPU_THREAD_BYTES = 96 * MiB + DRIVER_THREAD_BYTES;
/** Each thread has its own context on the card, whose memory no cap can count. */
const MOST_THREADS = 4;

const NO_DRIVER =
  "Install the card's Vulkan driver and libvulkan1; in a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics";

const isFraction = (limit: number | string): limit is number => typeof limit === "number" && limit <= 1;

/** The cap in bytes, on a card of this size. */
export function capFor({ memory = DEFAULT_FRACTION, jobMemory = memory }: GpuSettings, cardBytes: number): number {
  const [own, job] = [memory, jobMemory].map((limit) =>
    isFraction(limit) ? Math.floor(limit * cardBytes) : parseSize(limit, "deviceMemory"),
  );
  const cap = Math.min(own, job);
  if (cap >= LEAST_THREAD_CAP) return cap;
  throw usageError(`deviceMemory comes to ${formatSize(cap)}. The smallest limit is --device-memory 4MiB.`);
}

export async function cardBytesOf({ name, software }: Adapter): Promise<number> {
  if (software) return ASSUMED_SOFTWARE_BYTES;
  return (await (await import("@millrace/gpu")).cardMemory(name)) ?? ASSUMED_CARD_BYTES;
}

/** The hardware adapters or, if there is none and that is allowed, the software ones. Never empty. */
export function usableCards(adapters: readonly Adapter[], { allowSoftware }: DeviceSettings): readonly Adapter[] {
  const hardware = adapters.filter(({ software }) => !software);
  if (hardware.length > 0) return hardware;
  if (adapters.length === 0) throw usageError(`No GPU was found. ${NO_DRIVER}. Or use --device cpu.`);
  if (allowSoftware) return adapters;
  throw usageError(
    `No hardware GPU was found, only the software driver ${quote(adapters[0].name)}. ${NO_DRIVER}. ` +
      "Or use --device cpu, or --allow-software-gpu for tests.",
  );
}

/** One worker's settings for each card that is selected. */
export function assignCards(
  adapters: readonly Adapter[],
  selection: number | "all",
  settings: DeviceSettings,
): (GpuSettings & { readonly adapter: string; readonly index: number })[] {
  const cards = usableCards(adapters, settings);
  const listing = cards.map(({ name }, index) => `${index} is ${quote(name)}`).join(", ");
  return (selection === "all" ? [...cards.keys()] : [selection]).map((index) => {
    const adapter = cards[index]?.name;
    if (adapter === undefined) throw usageError(`There is no GPU ${index}: ${listing}.`);
    // Dawn opens the first adapter whose name contains the one given.
    if (cards.some(({ name }, other) => other !== index && name.toLowerCase().includes(adapter.toLowerCase()))) {
      throw usageError(
        `WebGPU picks a card by name, and cannot tell these apart: ${listing}. Start one container for each card:\n` +
          "  docker build -f services/Dockerfile --target gpu-worker -t millrace-gpu-worker .\n" +
          `  docker run --gpus device=${index} --runtime nvidia millrace-gpu-worker --redis URL --allow PREFIX`,
      );
    }
    return { ...settings, kind: "gpu", adapter, index };
  });
}

export async function gpuWorkerDevices(selection: number | "all", settings: DeviceSettings) {
  return assignCards(await (await import("@millrace/gpu")).listAdapters(), selection, settings);
}

/**
 * The settings of a pool of threads that uses a GPU. The driver's resident memory is reserved, and so are a software
 * driver's buffers. The threads divide the cap.
 */
export function shareDevice<Given extends Pick<Settings, "memoryBytes" | "threads" | "device">>(
  given: Given & { readonly reservations?: readonly Reservation[] },
): Given & { readonly reservations?: readonly Reservation[] } {
  const { device } = given;
  // A malformed limit is a mistake even where no GPU will use it.
  if (typeof device.memory === "string") parseSize(device.memory, "deviceMemory");
  if (device.kind !== "gpu") return given;
  const cap = capFor(device, device.allowSoftware ? ASSUMED_SOFTWARE_BYTES : ASSUMED_CARD_BYTES);
  const fixedBytes = DRIVER_BYTES + (device.allowSoftware ? cap : 0);
  const leastBytes = MEMORY_FLOOR + fixedBytes + DRIVER_THREAD_BYTES;
  if (given.memoryBytes < leastBytes) {
    throw usageError(
      `memory is ${formatSize(given.memoryBytes)}, which leaves too little beside the GPU's driver. ` +
        `The smallest limit is --memory ${Math.ceil(leastBytes / MiB)}MiB, or use --device cpu.`,
    );
  }
  const affordable = 1 + Math.floor((given.memoryBytes - leastBytes) / GPU_THREAD_BYTES);
  const threads = Math.max(1, Math.min(given.threads, MOST_THREADS, affordable, Math.floor(cap / GOOD_THREAD_CAP)));
  const sharing = { threads, ledger: new BigInt64Array(new SharedArrayBuffer(16)) };
  const driver = { owner: "the GPU's driver", processBytes: fixedBytes, threadBytes: DRIVER_THREAD_BYTES };
  return { ...given, threads, device: { ...device, sharing }, reservations: [...(given.reservations ?? []), driver] };
}
