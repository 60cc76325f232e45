import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { MiB } from "@millrace/core";

/** The memory of the card with this name, where NVIDIA's tool can tell. WebGPU itself does not. */
export async function cardMemory(name: string): Promise<number | undefined> {
  const query = ["--query-gpu=name,memory.total", "--format=csv,noheader,nounits"];
  const { stdout } = await promisify(execFile)("nvidia-smi", query, { timeout: 10_000 }).catch(() => ({ stdout: "" }));
  const sizes = [...stdout.matchAll(/^(.+), (\d+)\s*$/gm)]
    .filter(([, card]) => name.includes(card) || card.includes(name))
    .map(([, , mebibytes]) => Number(mebibytes) * MiB);
  return sizes.length > 0 ? Math.min(...sizes) : undefined;
}
