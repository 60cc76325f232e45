import { type Division, TRANSFERS_IN_FLIGHT } from "../link/division.ts";
import { type BufferId, type Command, copyShared, INBOX, type Region, type Submit } from "../link/protocol.ts";
import { type Compiled, compile } from "./compile.ts";
import { type Connection, USAGE } from "./connection.ts";

const MAP = { read: 1, write: 2 } as const;

/** A buffer for transfers, and what must settle before it is used again. */
interface Turn {
  readonly buffer: GPUBuffer;
  readonly free: Promise<unknown>;
}

/** One thread's buffers. */
export type Buffers = Map<BufferId, GPUBuffer>;

/**
 * Puts submits on the device's queue. Uploads go through a ring of mapped buffers, which bounds those in flight:
 * `queue.writeBuffer` would keep them outside the cap.
 */
export class Submitter {
  readonly #connection: Connection;
  readonly #inbox: GPUBuffer;
  readonly #uploads: Turn[];
  readonly #downloads: Turn[];
  readonly #compiled = new Map<string, Compiled>();

  constructor(connection: Connection, { transferBytes, readBytes }: Division) {
    const ring = (size: number, usage: number) =>
      Array.from({ length: TRANSFERS_IN_FLIGHT }, () => connection.createBuffer({ size, usage }));
    this.#connection = connection;
    this.#inbox = connection.createBuffer({ size: transferBytes, usage: USAGE.storage | USAGE.copyTarget });
    this.#uploads = ring(transferBytes, USAGE.mapWrite | USAGE.copySource).map((buffer) => this.#remapped(buffer));
    const free = Promise.resolve();
    this.#downloads = ring(readBytes, USAGE.mapRead | USAGE.copyTarget).map((buffer) => ({ buffer, free }));
  }

  /** Waits until there is a buffer for a transfer in each direction. If the device has failed, the next submit shows it. */
  async makeRoom(): Promise<void> {
    await this.#uploads[0].free;
    await this.#downloads[0].free;
  }

  /** Call it straight after `makeRoom`. Resolves once the download is in the parcel, and is to be believed. */
  submit(request: Submit, buffers: Buffers, parcel: Uint8Array): Promise<void> | undefined {
    const connection = this.#connection;
    const { device } = connection;
    const { uploadBytes, download } = request;
    for (const { id, size } of request.buffers)
      buffers.set(id, connection.createBuffer({ size, usage: USAGE.storage | USAGE.copySource | USAGE.copyTarget }));
    for (const shader of request.shaders)
      if (!this.#compiled.has(shader.name)) this.#compiled.set(shader.name, compile(device, shader));

    const encoder = device.createCommandEncoder();
    const [{ buffer: upload }] = this.#uploads;
    const [{ buffer: readback }] = this.#downloads;
    if (uploadBytes > 0) {
      copyShared(parcel.subarray(0, uploadBytes), upload.getMappedRange(0, uploadBytes));
      upload.unmap();
      encoder.copyBufferToBuffer(upload, 0, this.#inbox, 0, uploadBytes);
    }
    this.#record(encoder, request.commands, buffers);
    if (download)
      encoder.copyBufferToBuffer(buffers.get(download.buffer)!, download.offset, readback, 0, download.size);
    device.queue.submit([encoder.finish()]);
    if (uploadBytes > 0) this.#uploads.push(this.#remapped(this.#uploads.shift()!.buffer));
    if (!download) return undefined;

    const landed = connection.wait(readback.mapAsync(MAP.read, 0, download.size)).then(() => {
      copyShared(new Uint8Array(readback.getMappedRange(0, download.size)), parcel.buffer);
      readback.unmap();
    });
    this.#downloads.shift();
    this.#downloads.push({ buffer: readback, free: connection.poller.settle(landed) });
    return landed;
  }

  #remapped(buffer: GPUBuffer): Turn {
    return { buffer, free: this.#connection.poller.settle(buffer.mapAsync(MAP.write)) };
  }

  #record(encoder: GPUCommandEncoder, commands: readonly Command[], buffers: Buffers): void {
    const bufferOf = (id: BufferId) => (id === INBOX ? this.#inbox : buffers.get(id)!);
    const bound = ({ buffer, offset, size }: Region) => ({ buffer: bufferOf(buffer), offset, size });
    let pass: GPUComputePassEncoder | undefined;
    for (const command of commands) {
      if ("shader" in command) {
        const { layout, pipelines } = this.#compiled.get(command.shader)!;
        const resources = [bound(command.parameters), { buffer: this.#inbox }, ...command.blocks.map(bound)];
        const entries = resources.map((resource, binding) => ({ binding, resource }));
        pass ??= encoder.beginComputePass();
        pass.setBindGroup(0, this.#connection.device.createBindGroup({ layout, entries }));
        for (const pipeline of pipelines) {
          pass.setPipeline(pipeline);
          pass.dispatchWorkgroups(command.groups);
        }
        continue;
      }
      pass?.end();
      pass = undefined;
      const { buffer, offset, size } = bound("clear" in command ? command.clear : command.copy);
      if ("clear" in command) encoder.clearBuffer(buffer, offset, size);
      else encoder.copyBufferToBuffer(buffer, offset, bufferOf(command.to.buffer), command.to.offset, size);
    }
    pass?.end();
  }
}
