import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { MiB } from "@millrace/core";

/** What NVIDIA's own tool knows of a card, and WebGPU does not tell. */
export interface NvidiaCard {
  readonly index: number;
  readonly uuid: string;
  /** On the PCI bus, such as `0000:21:00.0`. */
  readonly address: string;
  /** Unknown for a card that shares the host's memory. */
  readonly memory?: { readonly totalBytes: number; readonly freeBytes: number };
  /** Whether it is split into MIG instances, which have no Vulkan. */
  readonly mig: boolean;
  readonly name: string;
}

/** The name is last, since it might hold a comma. */
const QUERY = "index,uuid,pci.bus_id,memory.total,memory.free,mig.mode.current,name";
const LINE = /^(\d+), (\S+), \w*(\w{4}:\w\w:\w\w\.\w), ([^,]+), ([^,]+), ([^,]+), (.+?)\s*$/gm;

/** In the order of their addresses. None where `nvidia-smi` is absent or fails. */
export async function nvidiaCards(): Promise<NvidiaCard[]> {
  const query = [`--query-gpu=${QUERY}`, "--format=csv,noheader,nounits"];
  const { stdout } = await promisify(execFile)("nvidia-smi", query, { timeout: 20_000 }).catch(() => ({ stdout: "" }));
  return [...stdout.matchAll(LINE)].map(([, index, uuid, address, total, free, mig, name]) => {
    const memory = { totalBytes: Number(total) * MiB, freeBytes: Number(free) * MiB };
    return {
      index: Number(index),
      uuid,
      address: address.toLowerCase(),
      memory: Number.isNaN(memory.totalBytes + memory.freeBytes) ? undefined : memory,
      mig: mig === "Enabled",
      name,
    };
  });
}

/** The cards that a value of `CUDA_VISIBLE_DEVICES` names, in its order. As in CUDA, a wrong entry ends the list. */
export function visibleAmong<Card extends { readonly index: number; readonly uuid?: string }>(
  cards: readonly Card[],
  list: string,
): Card[] {
  const visible: Card[] = [];
  for (const entry of list.split(",").map((text) => text.trim())) {
    const named = cards.filter(({ index, uuid }) =>
      entry.startsWith("GPU-") ? uuid?.startsWith(entry) : String(index) === entry,
    );
    if (named.length !== 1 || visible.includes(named[0])) break;
    visible.push(named[0]);
  }
  return visible;
}
