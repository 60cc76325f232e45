// One device for all the checks, and the data that they share.
import { after, test } from "node:test";
import { MessageChannel } from "node:worker_threads";
import { allocateFixed, MiB } from "@millrace/core";
import { createBell, createLedger, GpuDevice, listAdapters, openCard } from "@millrace/gpu";
import * as cpu from "@millrace/kernels";

export const arena = cpu.createArena(128 * MiB);
export const FIXED_TYPES = ["int32", "uint32", "int64", "uint64", "float32", "float64"].map((kind) => ({ kind }));
export const KEY_TYPES = [{ kind: "int32" }, { kind: "int64" }, { kind: "string" }];

let state = 1;
export function random(below = 2 ** 32) {
  state ^= state << 13;
  state ^= state >>> 17;
  state ^= state << 5;
  return (state >>> 0) % below;
}

/** A card that is served on this thread, so that a check can watch its calls, and as many devices as share it. */
export async function openShared(threads, capBytes = 4 * MiB * threads, bufferBytes = undefined) {
  const [adapter] = await listAdapters();
  const options = {
    ...adapter,
    bufferBytes: bufferBytes ?? adapter.bufferBytes,
    capBytes,
    threads,
    devices: 1,
    ledger: createLedger(),
  };
  const bell = createBell();
  const server = await openCard(options, bell);
  const join = () => {
    const { port1, port2: port } = new MessageChannel();
    return { seat: server.serve(port1), gpu: new GpuDevice({ port, bell }, options) };
  };
  return { server, join };
}

export async function open(capBytes, bufferBytes) {
  const { server, join } = await openShared(1, capBytes, bufferBytes);
  return Object.assign(join().gpu, { close: () => server.close() });
}
let shared;
after(async () => (await shared)?.close());

export function check(name, body) {
  test(name, async () => {
    shared ??= open();
    const scope = arena.open(name);
    await body(await shared, scope);
    scope.reset();
  });
}

/** Any bits at all, with many zeros and ones among the words: so also NaN, subnormals, -0 and the ends of the range. */
export function anyBits(scope, type, rows) {
  const valid = scope.allocate(Uint8Array, rows);
  const vector = allocateFixed(scope, type, rows, valid);
  const words = new Uint32Array(arena.buffer, vector.values.byteOffset, vector.values.byteLength / 4);
  for (const at of words.keys()) words[at] = [0, 1, 2 ** 31, 2 ** 31 - 1, 2 ** 32 - 1][random(12)] ?? random();
  for (const row of valid.keys()) valid[row] = Number(random(8) > 0);
  return vector;
}

export function keyOf({ kind }, number) {
  if (kind === "int32") return number - 3;
  if (kind === "int64") return (BigInt(number >> 1) << 32n) - BigInt(number & 1);
  return ["", "\0", "\0\0", "é"][number] ?? `${"k".repeat(number % 11)}${number}`;
}

export const someKeys = (type, rows, distinct) =>
  Array.from({ length: rows }, () => (random(20) === 0 ? null : keyOf(type, random(random(2) ? 8 : distinct))));

export const resultOf = async (started) => (await started).get();

export function tally(counts, values, weights) {
  for (const [row, key] of values.entries()) counts.set(key, (counts.get(key) ?? 0) + (weights?.[row] ?? 1));
}

export function rangeOf(scope, values) {
  const pair = cpu.extremes(scope, values);
  if (!pair) return null;
  const [min, max] = [...pair.values].map((number) => (number === 0 ? 0 : number));
  return { min, max };
}
