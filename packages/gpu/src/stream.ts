import { bytesOf, KiB, MiB } from "@millrace/core";
import type { Connection } from "./connection.ts";
import { ALIGNMENT, type Block } from "./pool.ts";
import { type Pending, pendingAll, READBACK_BUFFERS, Readback } from "./readback.ts";
import { type Compiled, compile, type Shader, WORKGROUP_SIZE } from "./shader.ts";
import { STAGING_BUFFERS, Staging } from "./staging.ts";

/** Batches join a dispatch until it has this many workgroups. */
export const MOST_GROUPS = 1024;
/** Each command holds some of the driver's memory until it has run, so a submit has one for this much of a transfer. */
const COMMAND_BYTES = 32 * KiB;
const LEAST_COMMANDS = 32;
/** Far less comes back than is sent, and these buffers take the host's memory too. */
const LARGEST_READ_BYTES = 4 * MiB;
/** Arrays start on a cache line, which the host copies to fastest. */
const ARRAY_ALIGNMENT = 64;
/** Staged for a batch beside its arrays, at the most: their padding, and its parameters with theirs. */
const BATCH_OVERHEAD_BYTES = KiB;

/** Words that are on the device already. As an array of a batch they are copied before "main", so they must be counts. */
export interface DeviceArray {
  readonly block: Block;
  readonly word: number;
  readonly byteLength: number;
}

export interface Batch<Parameter extends string = string> {
  readonly rows: number;
  /** In the shader's order. One that is absent is at word 0, where no other is. */
  readonly arrays: readonly (ArrayBufferView | DeviceArray | null | undefined)[];
  readonly parameters: Readonly<Record<Parameter, number>>;
}

/** One shader's run over the batches that have joined it. */
interface Dispatch {
  readonly shader: Shader;
  readonly blocks: readonly Block[];
  /** The `Parameters` of each batch. */
  readonly fields: number[];
  groups: number;
}

type Command = (encoder: GPUCommandEncoder) => void;

/** A dispatch whose parameters are staged. */
interface Sealed {
  record(pass: GPUComputePassEncoder): void;
}

/**
 * The phases of a submit, in the order that they run. Counting a dictionary's indices has the first three to itself, so
 * that the commands for many dictionaries do not part each other's batches, which can then share a dispatch.
 */
const PHASES = ["clear counts", "count", "copy counts", "main"] as const;
export type Phase = (typeof PHASES)[number];

/**
 * Commands that run in order within their phase. To keep calls into the driver few, batches gather in the staging buffer,
 * and share a copy, a dispatch and a submit.
 */
export class Stream {
  /** One for each batch and pass. */
  dispatches = 0;
  /** The most that the arrays of one batch may take. */
  readonly batchBytes: number;
  readonly #connection: Connection;
  readonly #transferBytes: number;
  readonly #readBytes: number;
  readonly #staging: Staging;
  readonly #readback: Readback;
  readonly #mostCommands: number;
  readonly #compiled = new Map<Shader, Compiled>();
  readonly #phases = new Map<Phase, (Command | Dispatch)[]>(PHASES.map((phase) => [phase, []]));
  #commandCount = 0;
  readonly #onSubmit: () => void;
  /** The latest dispatch on each first block. */
  readonly #joinable = new Map<Block, Dispatch>();
  /** For parameters, which are staged last. */
  #reservedBytes = 0;
  /** The latest batch's arrays, and the words at which they are staged. */
  #staged: { readonly arrays: Batch["arrays"]; readonly words: readonly number[] } | undefined;

  static bytesFor(transferBytes: number): number {
    return (STAGING_BUFFERS + 1) * transferBytes + READBACK_BUFFERS * Math.min(transferBytes, LARGEST_READ_BYTES);
  }

  constructor(connection: Connection, transferBytes: number, onSubmit: () => void) {
    this.#onSubmit = onSubmit;
    this.batchBytes = transferBytes - BATCH_OVERHEAD_BYTES;
    this.#connection = connection;
    this.#transferBytes = transferBytes;
    this.#staging = new Staging(connection, transferBytes);
    this.#readBytes = Math.min(transferBytes, LARGEST_READ_BYTES);
    this.#readback = new Readback(connection, this.#readBytes);
    this.#mostCommands = Math.max(LEAST_COMMANDS, transferBytes / COMMAND_BYTES);
  }

  /** Whether every command has been submitted. */
  get isEmpty(): boolean {
    return this.#commandCount === 0;
  }

  clear({ buffer, offset, size }: Block, phase: Phase = "main"): void {
    this.#record(phase, (encoder) => encoder.clearBuffer(buffer, offset, size));
  }

  copy({ block, word, byteLength }: DeviceArray, target: GPUBuffer, start: number, phase: Phase): void {
    const from = block.offset + 4 * word;
    this.#record(phase, (encoder) => encoder.copyBufferToBuffer(block.buffer, from, target, start, byteLength));
  }

  /**
   * The caller may reuse the batch's arrays once this resolves. A batch with arrays joins the latest dispatch on its
   * first block, if that has the same shader and blocks, and so must not depend on what other commands have done since.
   * Calls in a row that are given the very same `arrays` share one upload.
   */
  async run<Parameter extends string>(
    shader: Shader<Parameter>,
    blocks: readonly Block[],
    { rows, arrays, parameters }: Batch<NoInfer<Parameter>>,
    phase: Phase = "main",
  ): Promise<void> {
    if (rows === 0) return;
    const staging = this.#staging;
    let bytes = staging.usedBytes + this.#reservedBytes + BATCH_OVERHEAD_BYTES;
    if (this.#staged?.arrays !== arrays) for (const array of arrays) bytes += array?.byteLength ?? 0;
    if (bytes > this.#transferBytes || this.#commandCount >= this.#mostCommands) this.submit();
    if (!staging.isOpen) await staging.open();
    staging.usedBytes ||= ARRAY_ALIGNMENT;

    if (this.#staged?.arrays !== arrays) this.#staged = { arrays, words: arrays.map((array) => this.#stage(array)) };

    const groups = Math.ceil(rows / (WORKGROUP_SIZE * shader.rowsPerThread));
    const dispatch = this.#dispatchWithRoom(shader, blocks, groups, phase);
    const { fields } = dispatch;
    dispatch.groups += groups;
    fields.push(dispatch.groups, rows, ...this.#staged.words);
    for (const name of shader.parameters) fields.push(parameters[name]);
    this.#reservedBytes += 4 * (2 + arrays.length + shader.parameters.length);
    this.dispatches += shader.passes.length;
  }

  /** Starts to fill an array from a position in words. The block may be freed once this resolves. */
  async fetch<T extends ArrayBufferView>(block: Block, word: number, array: T): Promise<Pending<T>> {
    const bytes = bytesOf(array);
    const parts: Pending<void>[] = [];
    for (let done = 0; done < bytes.length; done += this.#readBytes) {
      const target = bytes.subarray(done, done + this.#readBytes);
      const part = await this.#readback.fetch(target, (buffer) => {
        this.copy({ block, word: word + done / 4, byteLength: target.length }, buffer, 0, "main");
        this.submit();
      });
      parts.push(part);
    }
    return pendingAll(parts, () => array);
  }

  /** Fills an array from a position in words, once all earlier commands have run without error. */
  async read<T extends ArrayBufferView>(block: Block, word: number, array: T): Promise<T> {
    return (await this.fetch(block, word, array)).get();
  }

  /** The requests to the device that may be outstanding. */
  get requests(): Promise<unknown>[] {
    return [...this.#staging.requests, ...this.#readback.requests];
  }

  submit(): void {
    const recorded = [...this.#phases.values()].flatMap((commands) => commands.splice(0));
    const commands = recorded.map((command) => ("shader" in command ? this.#seal(command) : command));
    this.#joinable.clear();
    this.#staged = undefined;
    this.#reservedBytes = this.#commandCount = 0;
    this.#staging.submit((encoder) => {
      let pass: GPUComputePassEncoder | undefined;
      for (const command of commands) {
        if ("record" in command) {
          pass ??= encoder.beginComputePass();
          command.record(pass);
        } else {
          pass?.end();
          pass = undefined;
          command(encoder);
        }
      }
      pass?.end();
    });
    this.#onSubmit();
  }

  #record(phase: Phase, command: Command | Dispatch): void {
    this.#phases.get(phase)!.push(command);
    this.#commandCount++;
  }

  /** Returns the word of the inbox at which the array will lie. */
  #stage(array: Batch["arrays"][number]): number {
    if (!array) return 0;
    if (!("block" in array)) return this.#staging.append(array, ARRAY_ALIGNMENT) / 4;
    const start = this.#staging.reserve(array.byteLength, ARRAY_ALIGNMENT);
    this.copy(array, this.#staging.inbox, start, "copy counts");
    return start / 4;
  }

  #dispatchWithRoom(shader: Shader, blocks: readonly Block[], groups: number, phase: Phase): Dispatch {
    const latest = this.#joinable.get(blocks[0]);
    const isAlike = latest?.shader === shader && latest.blocks.every((block, at) => block === blocks[at]);
    if (isAlike && shader.arrays.length > 0 && latest.groups + groups <= MOST_GROUPS) return latest;
    const dispatch = { shader, blocks, fields: [], groups: 0 };
    this.#record(phase, dispatch);
    this.#joinable.set(blocks[0], dispatch);
    this.#reservedBytes += ALIGNMENT;
    return dispatch;
  }

  /** Stages its parameters, now that no more batches can join it. */
  #seal({ shader, blocks, fields, groups }: Dispatch): Sealed {
    const { device } = this.#connection;
    const { inbox: buffer } = this.#staging;
    if (!this.#compiled.has(shader)) this.#compiled.set(shader, compile(device, shader));
    const { layout, pipelines } = this.#compiled.get(shader)!;
    const offset = this.#staging.append(new Uint32Array(fields), ALIGNMENT);
    const resources = [{ buffer, offset, size: 4 * fields.length }, { buffer }, ...blocks];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    return {
      record(pass) {
        pass.setBindGroup(0, device.createBindGroup({ layout, entries }));
        for (const pipeline of pipelines) {
          pass.setPipeline(pipeline);
          pass.dispatchWorkgroups(groups);
        }
      },
    };
  }
}
