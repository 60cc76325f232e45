import { clamp, isInteger, KiB, messageOf, quote, type Scope, type Value, type Vector, vectorOf } from "@millrace/core";
import { parseJson, showJson } from "./json.ts";
import { quickLineReader } from "./json-cells.ts";
import { JsonSpan } from "./json-span.ts";
import { hasDecimals, isJsonObject, type JsonShape, toValue } from "./json-values.ts";
import { eachBlock, misfitMessage, type RecordParser, type TextColumn } from "./records.ts";
import { spanVector } from "./span-vector.ts";
import { isLineEnd, type TextWindow } from "./text-window.ts";

/** Parsed records live on the JavaScript heap, outside the arena, so few are held at a time. */
const BATCH_BYTES = 128 * KiB;
const BATCH_VALUES = 64 * KiB;
/** The part of the arena, and the most, that kernels take at a time. */
const QUICK_BATCH = { share: 1 / 256, mostBytes: 512 * KiB };
const MOST_KEYS = 10_000;

interface Visitor {
  /** Returns false to stop. */
  record(record: Readonly<Record<string, unknown>>, position: number, line: string): unknown;
  /** A line that is longer than a batch is visited alone, and is not parsed beforehand. */
  longRecord(members: Readonly<Record<string, JsonSpan>>, position: number): void;
}

const NOT_AN_OBJECT = "this is not an object. JSON Lines has one object on each line, with no array around them.";
const notJson = (error: unknown) =>
  `this is not valid JSON (${messageOf(error)}). JSON Lines has one whole object on each line.`;

function visitLongLine(window: TextWindow, line: JsonSpan, visitor: Visitor): void {
  if (line.longKind !== "object") throw window.faultAt(0, NOT_AN_OBJECT);
  try {
    visitor.longRecord(line.members(), 0);
  } catch (error) {
    throw error instanceof SyntaxError ? window.faultAt(0, notJson(error)) : error;
  }
}

/** Visits the records on some whole lines that start before `stopAt`. Returns the bytes used. */
function eachRecord(window: TextWindow, stopAt: number, keepSpelling: boolean, visitor: Visitor): number {
  const { bytes, isFinal } = window;
  const separator = bytes.includes(10) ? 10 : 13;
  let at = 0;
  for (let goesOn = true; goesOn && at < Math.min(stopAt, BATCH_BYTES, bytes.length); ) {
    const found = bytes.indexOf(separator, at);
    if (found < 0 && !isFinal) break;
    const end = found < 0 ? bytes.length : found + 1;
    const span = end - at > BATCH_BYTES ? new JsonSpan(bytes.subarray(at, end)) : undefined;
    if (span?.longKind) {
      if (at > 0) break;
      visitLongLine(window, span, visitor);
      return end;
    }
    const line = bytes.toString("utf8", at, isLineEnd(bytes[end - 1]) ? end - 1 : end).trim();
    if (line !== "") {
      let record: unknown;
      try {
        record = parseJson(line, keepSpelling);
      } catch (error) {
        throw window.faultAt(at, notJson(error));
      }
      if (!isJsonObject(record)) throw window.faultAt(at, NOT_AN_OBJECT);
      goesOn = visitor.record(record, at, line) !== false;
    }
    at = end;
  }
  return at;
}

/** Adds the records that start before `end` to a shape. */
export function sampleJsonLines(
  window: TextWindow,
  end: number,
  shape: JsonShape,
  nameOf: (key: string) => string,
): Promise<void> {
  function add(record: Readonly<Record<string, unknown>>, position: number): void {
    shape.add(Object.fromEntries(Object.entries(record).map(([key, value]) => [nameOf(key), value])));
    if (shape.fields.size > MOST_KEYS)
      throw window.faultAt(position, `the records have more than ${MOST_KEYS} different keys, which is the limit.`);
  }
  return eachBlock(window, end, (stopAt) => eachRecord(window, stopAt, true, { record: add, longRecord: add }));
}

const misfit = (column: TextColumn, given: unknown, shown = showJson(given)): string =>
  misfitMessage(column, shown, isInteger(column.type) && typeof given === "number" ? "float64" : "string");

function memberVector(scope: Scope, window: TextWindow, column: TextColumn, span: JsonSpan | undefined): Vector {
  const vector = spanVector(scope, span, column.type, column);
  if (vector) return vector;
  const { longKind, bytes } = span!;
  throw window.faultAt(
    0,
    longKind ? misfit(column, span, bytes.toString("utf8", 0, KiB)) : misfit(column, span!.parse(false)),
  );
}

function generalParser(columns: readonly TextColumn[]): RecordParser {
  const positions = new Map(
    columns.flatMap(({ name, aliases = [] }, at) => [name, ...aliases].map((key) => [key, at] as const)),
  );
  const keepSpelling = columns.some(({ type }) => hasDecimals(type));
  function columnOf(window: TextWindow, key: string, position: number): number {
    const at = positions.get(key);
    if (at !== undefined) return at;
    const remedy = `Declare it, as in --type ${quote(`${key}=string`)}.`;
    throw window.faultAt(position, `the key ${quote(key)} is in none of the sampled rows. ${remedy}`);
  }
  return {
    emptyRows: 0,
    seemsAligned: () => true,
    parse(scope, window, stopAt) {
      const values = columns.map((): Value[] => []);
      let vectors: Vector[] | undefined;
      let rows = 0;
      const consumed = eachRecord(window, stopAt, keepSpelling, {
        record(record, position, line) {
          for (const list of values) list.push(null);
          for (const name of Object.keys(record)) {
            const at = columnOf(window, name, position);
            const column = columns[at];
            let given = record[name];
            // What is kept as text keeps its spelling: 1.0 is not 1.
            if (column.type.kind === "string" && typeof given !== "string" && given !== null)
              given = (parseJson(line, true) as typeof record)[name];
            const value = toValue(given, column.type, column);
            if (value === undefined) throw window.faultAt(position, misfit(column, given));
            values[at][rows] = value;
          }
          return ++rows * columns.length < BATCH_VALUES;
        },
        longRecord(members, position) {
          const spans = new Map(Object.entries(members).map(([key, span]) => [columnOf(window, key, position), span]));
          vectors = columns.map((column, at) => memberVector(scope, window, column, spans.get(at)));
          rows = 1;
        },
      });
      window.checkEncoding(consumed);
      return { rows, consumed, columns: vectors ?? columns.map(({ type }, at) => vectorOf(scope, type, values[at])) };
    },
  };
}

/** `owner` holds what it needs for as long as it is used. */
export function jsonLinesParser(owner: Scope, columns: readonly TextColumn[]): RecordParser {
  const general = generalParser(columns);
  const readQuickly = quickLineReader(owner, columns, BATCH_BYTES);
  if (!readQuickly) return general;
  const batchBytes = clamp(Math.floor(owner.arena.capacity * QUICK_BATCH.share), BATCH_BYTES, QUICK_BATCH.mostBytes);
  /** The end of the lines that the kernels last gave up on. */
  let generalUntil = 0;
  return {
    ...general,
    parse(scope, window, stopAt) {
      const { bytes, isFinal, offset } = window;
      // Lines that end in a carriage return alone are left to the general parser.
      if (offset >= generalUntil && bytes.includes(10)) {
        const { rows, consumed, columns } = readQuickly(
          scope,
          bytes,
          isFinal,
          Math.min(stopAt, batchBytes, bytes.length),
        );
        if (columns && consumed > 0) {
          window.checkEncoding(consumed);
          return { rows, consumed, columns };
        }
        generalUntil = offset + consumed;
      }
      return general.parse(scope, window, stopAt);
    },
  };
}
