// The entry point `millrace/runtime`. Nothing that it imports may use a Node API.
import { formatSize, GiB, MiB, MillraceError, messageOf, parseSize, type Schema, usageError } from "@millrace/core";
import { createArena, MAX_ARENA_BYTES } from "@millrace/kernels";
import * as z from "zod";
import type { PlainRow } from "../binding/plain-values.ts";
import { builtInOperators } from "../built-in-operators.ts";
import type { TablePart } from "../graph/statistic.ts";
import type { Definition, Program } from "../program.ts";
import {
  checkChecksum,
  compileSaved,
  droppedInputs,
  missingTable,
  readSavedDocument,
  sha256Of,
} from "../saved-document.ts";
import { type Registry, withPlugins } from "../spec/operator.ts";
import { validate } from "../spec/validate.ts";
import { servingBytes } from "../table-uses.ts";
import { readPortableTable } from "./portable-tables.ts";
import { RowServer, type Without } from "./row-server.ts";
import { RowTransformer } from "./row-transformer.ts";

export { type ColumnSchema, type DataType, type ErrorCode, MillraceError, type Schema } from "@millrace/core";
export type { PlainRow, PlainValue } from "../binding/plain-values.ts";

const WORKING_BYTES = 32 * MiB;

const Module = z.custom<object>((exports) => typeof exports === "object");
const Options = z.strictObject({
  /** The most memory for the tables and the rows, such as `"256MiB"`. By default 1 GiB. */
  memory: z.union([z.number().positive(), z.string()]).optional(),
  /** The modules that the workflow's own operators come from: a list, or a map from any names. */
  plugins: z.union([z.array(Module), z.record(z.string(), Module)]).optional(),
  /** Options for every request, such as headers or credentials. */
  requestInit: z.custom<RequestInit>((init) => typeof init === "object").optional(),
});
export type RuntimeOptions = z.input<typeof Options>;

/** The contents of a saved workflow's folder, by path: `workflow.json` and `vocabularies/…`. */
export type SavedFiles = Readonly<Record<string, ArrayBuffer | Uint8Array | string>>;

interface Source {
  readonly place: (path: string) => string;
  /** Undefined if there is no such file. */
  readonly read: (path: string) => Promise<ArrayBuffer | undefined>;
}

function urlSource(folder: string | URL, init: RequestInit | undefined): Source {
  // A query, such as a signature, goes with every file.
  const place = (path: string) => String(folder).replace(/\/?(\?.*)?$/, (_end, query = "") => `/${path}${query}`);
  return {
    place: (path) => place(path).replace(/\?.*/, ""),
    async read(path) {
      try {
        const response = await fetch(place(path), init);
        if (response.status === 404) return undefined;
        if (!response.ok) throw new Error(`the server answered ${response.status}`);
        return await response.arrayBuffer();
      } catch (cause) {
        throw new MillraceError("storage", `Cannot fetch ${this.place(path)}: ${messageOf(cause)}.`, { cause });
      }
    },
  };
}

const filesSource = (files: SavedFiles): Source => ({
  place: (path) => path,
  read: async (path) => (files[path] === undefined ? undefined : new Blob([files[path] as BlobPart]).arrayBuffer()),
});

async function fetchPart(source: Source, part: TablePart): Promise<ArrayBuffer> {
  const path = `vocabularies/${part.file}`;
  const bytes = await source.read(path);
  if (!bytes) throw missingTable(source.place(path));
  checkChecksum(part, await sha256Of(bytes), source.place(path));
  return bytes;
}

async function fetchDefinition(source: Source): Promise<Definition> {
  const uri = source.place("workflow.json");
  const bytes = await source.read("workflow.json");
  if (!bytes) throw usageError(`There is no ${uri}. Give the folder that a fit was saved to.`);
  return (await readSavedDocument(new Uint8Array(bytes), uri)).definition;
}

interface Loaded {
  readonly source: Source;
  readonly registry: Registry;
  readonly definition: Definition;
  readonly memoryBytes: number;
}

/** A saved workflow that serves rows, in a browser or any other JavaScript runtime. */
export class Workflow<In extends object = object, Out extends object = PlainRow> extends RowServer<In, Out> {
  readonly #loaded: Loaded;
  readonly #program: Program;

  /** Opens a saved workflow, given its folder's URL or its files. `prepare` then reads the tables. */
  static async load<In extends object = object, Out extends object = PlainRow>(
    from: string | URL | SavedFiles,
    options: RuntimeOptions = {},
  ): Promise<Workflow<In, Out>> {
    const { memory = GiB, plugins = {}, requestInit } = validate(Options, options, "The options of load");
    const source = typeof from === "string" || from instanceof URL ? urlSource(from, requestInit) : filesSource(from);
    const definition = await fetchDefinition(source);
    const modules = Object.entries(plugins).map(([name, exports]) => ({ name, exports: { ...exports } }));
    const memoryBytes = Math.min(parseSize(memory, "memory"), MAX_ARENA_BYTES);
    return new Workflow({ source, registry: withPlugins(builtInOperators, modules), definition, memoryBytes });
  }

  private constructor(loaded: Loaded) {
    super();
    this.#loaded = loaded;
    this.#program = compileSaved(loaded.registry, loaded.definition, loaded.source.place("workflow.json"));
  }

  /** A workflow with no such inputs, nor the outputs that need them: for rows with no label. */
  without<Name extends string>(columns: Name | readonly Name[]): Workflow<Without<In, Name>, Without<Out, Name>> {
    const { definition } = this.#loaded;
    return new Workflow({
      ...this.#loaded,
      definition: { ...definition, without: droppedInputs(definition, columns) },
    });
  }

  get outputSchema(): Schema {
    return this.#program.outputSchema;
  }

  protected async loadTransformer(): Promise<RowTransformer> {
    const { source, memoryBytes } = this.#loaded;
    const needed = servingBytes(this.#program) + WORKING_BYTES;
    if (needed > memoryBytes) {
      throw new MillraceError(
        "memory",
        `Serving this workflow takes ${formatSize(needed)}, but memory is ${formatSize(memoryBytes)}. Raise it, or fit with a maxSize.`,
      );
    }
    const arena = createArena(Math.min(memoryBytes, needed + 4 * WORKING_BYTES));
    return RowTransformer.load(arena, { ...this.#loaded, program: this.#program }, async function* (use) {
      for (const part of use.table.parts) yield* readPortableTable(arena, await fetchPart(source, part), use);
    });
  }
}
