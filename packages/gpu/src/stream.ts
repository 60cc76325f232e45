import { bytesOf } from "@millrace/core";
import { type Connection, USAGE } from "./connection.ts";
import type { Block } from "./pool.ts";
import { type Compiled, compile, type Shader, WORKGROUP_SIZE } from "./shader.ts";

const PARAMETER_BYTES = 256;
/** Each command holds some of the driver's memory until it has run. */
const MOST_DISPATCHES_AT_ONCE = 32;
const MAP = { read: 1, write: 2 } as const;

export const wordsFor = (bytes: number): number => Math.ceil(bytes / 4);

interface Staging {
  readonly buffer: GPUBuffer;
  /** Settles when the device is done with it, and it is mapped again. */
  ready: Promise<unknown>;
}

/**
 * Commands that run in order, so a block may be reused as soon as its last command is recorded. Uploads go through
 * two staging buffers: the host decodes into one while the device works from the other. That also bounds the
 * uploads in flight, which `queue.writeBuffer` would keep outside the cap.
 */
export class Stream {
  dispatches = 0;
  readonly #connection: Connection;
  readonly #transferBytes: number;
  readonly #staging: Staging[];
  readonly #readback: GPUBuffer;
  readonly #parameters: Block;
  readonly #compiled = new Map<Shader, Compiled>();
  #encoder: GPUCommandEncoder;
  #mapped: Uint8Array | undefined;
  #stagedBytes = 0;

  static bytesFor(transferBytes: number): number {
    return 3 * transferBytes + PARAMETER_BYTES;
  }

  constructor(connection: Connection, transferBytes: number) {
    const create = (size: number, usage: number) => connection.createBuffer({ size, usage });
    this.#connection = connection;
    this.#transferBytes = transferBytes;
    this.#staging = [0, 1].map(() => remapped(create(transferBytes, USAGE.mapWrite | USAGE.copySource)));
    this.#readback = create(transferBytes, USAGE.mapRead | USAGE.copyTarget);
    const buffer = create(PARAMETER_BYTES, USAGE.uniform | USAGE.copyTarget);
    this.#parameters = { buffer, offset: 0, size: PARAMETER_BYTES };
    this.#encoder = connection.device.createCommandEncoder();
  }

  /** Copies an array to a position in words. The caller may reuse the array once this resolves. */
  async write(block: Block, word: number, array: ArrayBufferView): Promise<void> {
    const bytes = bytesOf(array);
    for (let done = 0; done < bytes.length; ) {
      if (this.#stagedBytes === this.#transferBytes) this.#submit();
      const [{ buffer, ready }] = this.#staging;
      this.#mapped ??= await this.#connection.wait(ready).then(() => new Uint8Array(buffer.getMappedRange()));
      const piece = bytes.subarray(done, done + this.#transferBytes - this.#stagedBytes);
      const size = 4 * wordsFor(piece.length);
      this.#mapped!.set(piece, this.#stagedBytes);
      this.#encoder.copyBufferToBuffer(buffer, this.#stagedBytes, block.buffer, block.offset + 4 * word + done, size);
      this.#stagedBytes += size;
      done += piece.length;
    }
  }

  clear(block: Block, words = block.size / 4): void {
    this.#encoder.clearBuffer(block.buffer, block.offset, 4 * words);
  }

  async dispatch<Parameter extends string>(
    shader: Shader<Parameter>,
    threads: number,
    blocks: readonly Block[],
    parameters: Readonly<Record<NoInfer<Parameter>, number>>,
  ): Promise<void> {
    const { device } = this.#connection;
    if (!this.#compiled.has(shader)) this.#compiled.set(shader, compile(device, shader));
    const { layout, pipeline } = this.#compiled.get(shader)!;
    await this.write(this.#parameters, 0, Uint32Array.of(threads, ...shader.parameters.map((key) => parameters[key])));
    const entries = [this.#parameters, ...blocks].map((resource, binding) => ({ binding, resource }));
    const pass = this.#encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout, entries }));
    pass.dispatchWorkgroups(Math.ceil(threads / WORKGROUP_SIZE));
    pass.end();
    if (++this.dispatches % MOST_DISPATCHES_AT_ONCE === 0) this.#submit();
  }

  /** Fills an array from a position in words, once all earlier commands have run without error. */
  async read<T extends ArrayBufferView>(block: Block, word: number, array: T): Promise<T> {
    const bytes = bytesOf(array);
    for (let done = 0; done < bytes.length; done += this.#transferBytes) {
      const size = Math.min(this.#transferBytes, bytes.length - done);
      this.#encoder.copyBufferToBuffer(block.buffer, block.offset + 4 * word + done, this.#readback, 0, size);
      this.#submit();
      await this.#connection.wait(this.#readback.mapAsync(MAP.read, 0, size));
      bytes.set(new Uint8Array(this.#readback.getMappedRange(0, size)), done);
      this.#readback.unmap();
    }
    return array;
  }

  /** Resolves when no request to the device is outstanding. */
  async idle(): Promise<void> {
    await Promise.allSettled(this.#staging.map(({ ready }) => ready));
  }

  #submit(): void {
    const { device } = this.#connection;
    const used = this.#mapped && this.#staging.shift()!.buffer;
    used?.unmap();
    device.queue.submit([this.#encoder.finish()]);
    if (used) this.#staging.push(remapped(used));
    this.#encoder = device.createCommandEncoder();
    this.#mapped = undefined;
    this.#stagedBytes = 0;
  }
}

function remapped(buffer: GPUBuffer): Staging {
  const ready = buffer.mapAsync(MAP.write);
  // A failure is reported by whoever next needs the buffer.
  ready.catch(() => {});
  return { buffer, ready };
}
