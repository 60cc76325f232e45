import { MessageChannel } from "node:worker_threads";
import { MiB } from "@millrace/core";
import { type CardOptions, CardServer } from "../card/card-server.ts";
import { labelOf } from "../driver/adapters.ts";
import { gpuFailure } from "../link/channel.ts";
import { divideCap } from "../link/division.ts";
import { GpuDevice } from "./gpu-device.ts";
import { selfTest } from "./self-test.ts";

/** A driver clears a whole slab before its first use. */
const SELF_TEST_POOL_BYTES = 4 * MiB;

/** Fails unless the device gives the CPU's answers in a self-test. */
export async function openCard(options: CardOptions, bell: Int32Array): Promise<CardServer> {
  const server = await CardServer.open(options, bell);
  try {
    const { port1, port2: port } = new MessageChannel();
    using _served = server.serve(port1);
    const division = divideCap(options);
    const poolBytes = Math.min(division.poolBytes, SELF_TEST_POOL_BYTES);
    const wrong = await selfTest(new GpuDevice({ port, bell }, options, { ...division, poolBytes }));
    if (wrong) throw gpuFailure(labelOf(options), `its ${wrong} was wrong in the self-test`, "Update the driver");
  } catch (error) {
    await server.close();
    throw error;
  }
  return server;
}
