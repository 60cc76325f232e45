import { KiB, messageOf, quote, usageError } from "@millrace/core";
import { loadDawn } from "../driver/adapters.ts";
import type { Mapping } from "../link/protocol.ts";
import type { Connection } from "./connection.ts";

const ROWS = 16 * KiB;
/** Input, output, readback and the driver's copy of the upload, with room for parameters. */
const KERNEL_BYTES = 4 * 4 * ROWS + 4 * KiB;

/** The little that is used of gpu.js, whose own types would make the optional package a requirement. */
interface Compiled {
  (values: Float32Array): Promise<Float32Array>;
  destroy(): void;
}
interface GpuJs {
  GPU: new (settings: { mode: "webgpu" }) => { createKernel(source: string, settings: object): Compiled };
}

async function loadGpuJs(connection: Connection): Promise<GpuJs> {
  const name = "gpu.js";
  const { default: library } = (await import(name).catch(() => {
    throw usageError(
      'Kernel needs the optional package gpu.js on a GPU. Run "npm install gpu.js --ignore-scripts", or use --device cpu.',
    );
  })) as { default: GpuJs };
  // gpu.js finds its device through these globals. It gets ours, behind the cap.
  const device = new Proxy(connection.device, {
    get(target, key) {
      if (key === "createBuffer") return connection.createBuffer.bind(connection);
      if (key === "createShaderModule") return connection.compileUntrusted.bind(connection);
      const member: unknown = Reflect.get(target, key);
      return typeof member === "function" ? member.bind(target) : member;
    },
    // Errors are caught by the connection's scopes, so gpu.js's own handler is not wanted.
    set: () => true,
  });
  const gpu = { requestAdapter: async () => ({ limits: device.limits, requestDevice: async () => device }) };
  Object.assign(globalThis, (await loadDawn()).globals);
  if (!("navigator" in globalThis)) Object.assign(globalThis, { navigator: {} });
  Object.defineProperty(navigator, "gpu", { value: gpu, configurable: true });
  return library;
}

/** gpu.js reads only the `function` form. */
function declarationOf(source: string): string {
  const arrow = /^\(?\s*([\w$]+)\s*\)?\s*=>\s*(.*)$/s.exec(source);
  if (!arrow) return source;
  const [, argument, body] = arrow;
  return `function apply(${argument}) ${body.startsWith("{") ? body : `{ return (${body}); }`}`;
}

/** Runs users' functions through gpu.js, and keeps the latest compiled as far as its allowance goes. */
export class UserKernels {
  readonly #connection: Connection;
  readonly #mostKernels: number;
  readonly #compiled = new Map<string, Compiled>();
  readonly #input = new Float32Array(ROWS);
  #library: GpuJs | undefined;

  constructor(connection: Connection, allowanceBytes: number) {
    this.#connection = connection;
    this.#mostKernels = Math.floor(allowanceBytes / KERNEL_BYTES);
  }

  async run(mapping: Mapping, parcel: Uint8Array): Promise<void> {
    const values = new Float32Array(parcel.buffer, 0, mapping.rows);
    const compiled = this.#compiled.get(mapping.source) ?? (await this.#compile(mapping));
    for (let start = 0; start < values.length; start += ROWS) {
      const piece = values.subarray(start, start + ROWS);
      this.#input.fill(1).set(piece);
      piece.set((await this.#connection.wait(compiled(this.#input))).subarray(0, piece.length));
    }
  }

  async #compile({ name, source }: Mapping): Promise<Compiled> {
    this.#library ??= await loadGpuJs(this.#connection);
    for (const [oldest, compiled] of this.#compiled) {
      if (this.#compiled.size < this.#mostKernels) break;
      compiled.destroy();
      this.#compiled.delete(oldest);
    }
    try {
      const compiled = new this.#library.GPU({ mode: "webgpu" }).createKernel(
        "function (values) { return apply(values[this.thread.x]); }",
        {
          output: [ROWS],
          functions: [
            { name: "apply", source: declarationOf(source), argumentTypes: ["Number"], returnType: "Number" },
          ],
        },
      );
      await compiled(this.#input.fill(1));
      this.#compiled.set(source, compiled);
      return compiled;
    } catch (error) {
      // A failure of the device is not the function's fault.
      await this.#connection.confirm();
      throw usageError(
        `gpu.js cannot compile ${quote(name)}: ${messageOf(error).split("\n")[0]}. Use only its argument, numbers and Math, or --device cpu.`,
      );
    }
  }
}
