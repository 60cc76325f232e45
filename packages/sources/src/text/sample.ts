import { clamp, KiB, MiB, type Scope, sumOf, usageError } from "@millrace/core";
import {
  DelimitedSampler,
  type Dialect,
  guessRowStart,
  isSplittable,
  JsonShape,
  sampleJsonLines,
  seemsAligned,
  sniffLayout,
  TextFault,
  type TextWindow,
} from "@millrace/formats";
import type { ObjectInfo, ObjectStore } from "@millrace/storage";
import { NameMatcher, type Renames } from "../common/match-names.ts";
import type { ReadOptions } from "../common/options.ts";
import { readText, sniffingArena, unwrap, type WrappedFile } from "./wrapped-file.ts";

/** Types are guessed from about this much text, shared among the files. JSON is slower to look at. */
const SAMPLE_BYTES = { delimited: 16 * MiB, json: 4 * MiB };
const LEAST_FILE_SAMPLE_BYTES = 64 * KiB;
/** A file too large for its share is sampled at its start, at its end and at places in between. */
const PROBES = 8;

export interface TextFile extends WrappedFile {
  /** Absent for JSON Lines. */
  readonly table?: { readonly dialect: Dialect; readonly names: readonly string[] };
  /** Where the rows start in the text, and on which line. */
  readonly dataOffset: number;
  readonly dataLine: number;
}

/** What the start of each file, and some more of it, shows. */
export class TextSample {
  readonly files: TextFile[] = [];
  readonly notes = new Map<string, string[]>();
  readonly delimited: DelimitedSampler;
  readonly json: JsonShape;
  readonly renames: Renames;
  /** Whether every row was seen. */
  isWhole = true;
  readonly #names = new NameMatcher();
  /** The names that the file being sampled has. */
  readonly #spellings = new Set<string>();
  readonly #store: ObjectStore;
  readonly #options: ReadOptions;

  static async take(
    store: ObjectStore,
    refs: readonly ObjectInfo[],
    options: ReadOptions,
    renames: Renames = new Map(),
  ): Promise<TextSample> {
    const sample = new TextSample(store, options, renames);
    using scope = sniffingArena().open("the sample of the text");
    const total = sumOf(refs, ({ size }) => size) || 1;
    for (const ref of refs)
      await sample.#add(scope, await unwrap(store, scope.arena, ref, options.encoding), ref.size / total);
    // Which names are one column is known only once every file has been seen.
    const found = renames.size > 0 ? undefined : sample.#names.renames();
    return found?.size ? TextSample.take(store, refs, options, found) : sample;
  }

  private constructor(store: ObjectStore, options: ReadOptions, renames: Renames) {
    this.renames = renames;
    this.#store = store;
    this.#options = options;
    this.json = new JsonShape(options.nulls);
    this.delimited = new DelimitedSampler(options.nulls);
  }

  async #add(scope: Scope, wrapped: WrappedFile, share: number): Promise<void> {
    const { ref, wrapping } = wrapped;
    let probeBytes = 0;
    const file = await readText(this.#store, scope.arena, wrapped, {}, async (window) => {
      const found = await this.#sniff(scope, wrapped, window);
      if (found.table?.names.length === 0) return found;
      const budget = Math.max(LEAST_FILE_SAMPLE_BYTES, share * SAMPLE_BYTES[found.table ? "delimited" : "json"]);
      const isProbed = isSplittable(wrapping) && ref.size > budget;
      const end = Math.ceil(window.offset + (isProbed ? budget / 8 : budget));
      await this.#takeRows(scope, found, window, end, (lines) => `${ref.uri}, line ${lines + 1}`);
      if (isProbed) probeBytes = Math.floor(budget / 4);
      this.isWhole &&= window.isDone;
      return found;
    });
    this.files.push(file);
    const probes = clamp(Math.floor(probeBytes / LEAST_FILE_SAMPLE_BYTES), Math.min(1, probeBytes), PROBES);
    for (let probe = 1; probe <= probes; probe++) {
      const length = Math.floor(probeBytes / probes);
      const offset = Math.max(file.dataOffset, Math.floor((ref.size * probe) / probes) - length);
      await readText(this.#store, scope.arena, file, { offset }, (window) => this.#probe(scope, file, window, length));
    }
    this.#names.add(this.#spellings);
    this.#spellings.clear();
  }

  readonly #nameOf = (spelling: string): string => {
    this.#spellings.add(spelling);
    return this.renames.get(spelling) ?? spelling;
  };

  async #sniff(scope: Scope, wrapped: WrappedFile, window: TextWindow): Promise<TextFile> {
    const { format, skipRows = 0 } = this.#options;
    const { uri } = wrapped.ref;
    for (let line = 0; line < skipRows && !window.isDone; line++) await window.skipLine();
    const name = uri.replace(/\.(gz|zst)$/i, "");
    const looksJson =
      !/\.[ct]sv$/i.test(name) &&
      (/\.(jsonl?|ndjson)$/i.test(name) || /^\s*\{\s*"/.test(window.bytes.toString("utf8", 0, 256)));
    const notes = wrapped.wrapping.isAssumed
      ? ["it is not UTF-8, and was read as windows-1252. Name another with --encoding."]
      : [];
    let table: TextFile["table"];
    if (format ? format !== "jsonl" : !looksJson) {
      const usual = format === "tsv" || /\.(tsv|tab)$/i.test(name) ? "\t" : ",";
      const delimiter = this.#options.delimiter ?? (format === "tsv" ? "\t" : undefined);
      const layout = await sniffLayout(scope, window, { ...this.#options, delimiter }, usual);
      window.checkEncoding(layout.headBytes);
      window.consume(layout.headBytes);
      table = { dialect: layout.dialect, names: layout.names.map(this.#nameOf) };
      notes.push(...layout.notes);
    }
    const [other] = this.files;
    if (other && !other.table !== !table)
      throw usageError(
        `It cannot be read with ${other.ref.uri}: only one is JSON Lines. Choose the files with a glob.`,
      );
    for (const note of notes) this.notes.set(note, [...(this.notes.get(note) ?? []), uri]);
    return { ...wrapped, table, dataOffset: window.offset, dataLine: window.lines + 1 };
  }

  #takeRows(scope: Scope, { table }: TextFile, window: TextWindow, end: number, placeOf: (lines: number) => string) {
    return table
      ? this.delimited.add(scope, window, end, table, placeOf)
      : sampleJsonLines(window, end, this.json, this.#nameOf);
  }

  async #probe(scope: Scope, file: TextFile, window: TextWindow, length: number): Promise<void> {
    const { table, ref } = file;
    const start = window.offset;
    try {
      await guessRowStart(window, {
        seemsAligned: () => !table || seemsAligned(scope, window, table.dialect, table.names.length),
      });
      await this.#takeRows(scope, file, window, start + length, () => `${ref.uri}, after byte ${start}`);
    } catch (error) {
      // The probe may have landed inside a quoted cell. If the fault is real, parsing finds it, and knows its line.
      if (!(error instanceof TextFault)) throw error;
    }
  }
}
