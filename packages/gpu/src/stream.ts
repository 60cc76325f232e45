import { bytesOf, KiB } from "@millrace/core";
import type { Channel } from "./link/channel.ts";
import type { Division } from "./link/division.ts";
import { type Pending, pendingAll } from "./link/pending.ts";
import { type BufferId, type Command, INBOX, type Mapping, type Region } from "./link/protocol.ts";
import { type Shader, WORKGROUP_SIZE } from "./link/shader.ts";
import { ALIGNMENT, type Block } from "./pool.ts";

/** Batches join a dispatch until it has this many workgroups. */
export const MOST_GROUPS = 1024;
/** Each command holds some of the driver's memory until it has run, so a submit has one for this much of a transfer. */
const COMMAND_BYTES = 32 * KiB;
const LEAST_COMMANDS = 32;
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

/** Without what the pool has added to it. */
const regionOf = ({ buffer, offset, size }: Block): Region => ({ buffer, offset, size });

const regionAt = ({ block, word, byteLength }: DeviceArray): Region => ({
  buffer: block.buffer,
  offset: block.offset + 4 * word,
  size: byteLength,
});

/**
 * The phases of a submit, in the order that they run. Counting a dictionary's indices has the first three to itself, so
 * that the commands for many dictionaries do not part each other's batches, which can then share a dispatch.
 */
const PHASES = ["clear counts", "count", "copy counts", "main"] as const;
export type Phase = (typeof PHASES)[number];

/**
 * Commands that run in order within their phase. To keep calls into the driver few, batches gather in a parcel,
 * and share a copy, a dispatch and a submit.
 */
export class Stream {
  /** One for each batch and pass. */
  dispatches = 0;
  /** The most that the arrays of one batch may take. */
  readonly batchBytes: number;
  readonly #channel: Channel;
  readonly #transferBytes: number;
  readonly #readBytes: number;
  readonly #mostCommands: number;
  /** Those that the card has been sent. */
  readonly #shaders = new Set<Shader>();
  readonly #newBuffers: { id: BufferId; size: number }[] = [];
  #bufferCount = 0;
  readonly #phases = new Map<Phase, (Command | Dispatch)[]>(PHASES.map((phase) => [phase, []]));
  #commandCount = 0;
  readonly #onSubmit: () => void;
  /** The latest dispatch on each first block. */
  readonly #joinable = new Map<Block, Dispatch>();
  /** For parameters, which are staged last. */
  #reservedBytes = 0;
  /** The latest batch's arrays, and the words at which they are staged. */
  #staged: { readonly arrays: Batch["arrays"]; readonly words: readonly number[] } | undefined;

  constructor(channel: Channel, { transferBytes, readBytes }: Division, onSubmit: () => void) {
    this.#onSubmit = onSubmit;
    this.batchBytes = transferBytes - BATCH_OVERHEAD_BYTES;
    this.#channel = channel;
    this.#transferBytes = transferBytes;
    this.#readBytes = readBytes;
    this.#mostCommands = Math.max(LEAST_COMMANDS, transferBytes / COMMAND_BYTES);
  }

  /** Whether every command has been submitted. */
  get isEmpty(): boolean {
    return this.#commandCount === 0;
  }

  /** The card creates it with the next submit. */
  createBuffer(size: number): BufferId {
    this.#newBuffers.push({ id: this.#bufferCount, size });
    return this.#bufferCount++;
  }

  clear(block: Block, phase: Phase = "main"): void {
    this.#record(phase, { clear: regionOf(block) });
  }

  copy(array: DeviceArray, buffer: BufferId, offset: number, phase: Phase): void {
    this.#record(phase, { copy: regionAt(array), to: { buffer, offset } });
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
    const channel = this.#channel;
    let bytes = channel.usedBytes + this.#reservedBytes + BATCH_OVERHEAD_BYTES;
    if (this.#staged?.arrays !== arrays) for (const array of arrays) bytes += array?.byteLength ?? 0;
    if (bytes > this.#transferBytes || this.#commandCount >= this.#mostCommands) this.submit();
    if (!channel.isOpen) await channel.open();
    channel.usedBytes ||= ARRAY_ALIGNMENT;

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
      if (!this.#channel.isOpen) await this.#channel.open();
      parts.push(this.#send(regionAt({ block, word: word + done / 4, byteLength: target.length }), target));
    }
    return pendingAll(parts, () => array);
  }

  /** Fills an array from a position in words, once all earlier commands have run without error. */
  async read<T extends ArrayBufferView>(block: Block, word: number, array: T): Promise<T> {
    return (await this.fetch(block, word, array)).get();
  }

  /** Replaces float32 values, no more than a batch, with what a user's function makes of them. */
  async map(mapping: Mapping, values: Uint8Array): Promise<void> {
    if (this.#channel.isOpen) this.submit();
    await this.#channel.open();
    this.#channel.append(values, ARRAY_ALIGNMENT);
    this.dispatches++;
    await this.#channel.send({ mapping }, values).get();
  }

  submit(): void {
    this.#send();
  }

  #send(download?: Region, target?: Uint8Array): Pending<void> {
    const recorded = [...this.#phases.values()].flatMap((commands) => commands.splice(0));
    const shaders: Shader[] = [];
    const commands = recorded.map((command) => {
      if (!("fields" in command)) return command;
      if (!this.#shaders.has(command.shader)) shaders.push(command.shader);
      this.#shaders.add(command.shader);
      return this.#seal(command);
    });
    this.#joinable.clear();
    this.#staged = undefined;
    this.#reservedBytes = this.#commandCount = 0;
    const [buffers, uploadBytes] = [this.#newBuffers.splice(0), this.#channel.usedBytes];
    const sent = this.#channel.send({ submit: { buffers, shaders, uploadBytes, commands, download } }, target);
    this.#onSubmit();
    return sent;
  }

  #record(phase: Phase, command: Command | Dispatch): void {
    this.#phases.get(phase)!.push(command);
    this.#commandCount++;
  }

  /** Returns the word of the inbox at which the array will lie. */
  #stage(array: Batch["arrays"][number]): number {
    if (!array) return 0;
    if (!("block" in array)) return this.#channel.append(array, ARRAY_ALIGNMENT) / 4;
    const start = this.#channel.reserve(array.byteLength, ARRAY_ALIGNMENT);
    this.copy(array, INBOX, start, "copy counts");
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
  #seal({ shader, blocks, fields, groups }: Dispatch): Command {
    const offset = this.#channel.append(new Uint32Array(fields), ALIGNMENT);
    const parameters = { buffer: INBOX, offset, size: 4 * fields.length };
    return { shader: shader.name, parameters, blocks: blocks.map(regionOf), groups };
  }
}
