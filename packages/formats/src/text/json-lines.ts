import { isInteger, KiB, messageOf, quote, type Value, vectorOf } from "@millrace/core";
import { showJson } from "./json.ts";
import { isJsonObject, type JsonShape, parseJson, toValue } from "./json-values.ts";
import { eachBlock, misfitMessage, type RecordParser, type TextColumn } from "./records.ts";
import { isLineEnd, type TextWindow } from "./text-window.ts";

/** Parsed records live on the JavaScript heap, outside the arena, so few are held at a time. */
const BATCH_BYTES = 128 * KiB;
const BATCH_VALUES = 64 * KiB;
const MOST_KEYS = 10_000;

type Visit = (record: Readonly<Record<string, unknown>>, position: number, line: string) => unknown;

/** Visits the records on some whole lines that start before `stopAt`, until `visit` returns false. Returns the bytes used. */
function eachRecord(window: TextWindow, stopAt: number, keepSpelling: boolean, visit: Visit): number {
  const { bytes, isFinal } = window;
  const separator = bytes.includes(10) ? 10 : 13;
  let at = 0;
  for (let goesOn = true; goesOn && at < Math.min(stopAt, BATCH_BYTES, bytes.length); ) {
    const found = bytes.indexOf(separator, at);
    if (found < 0 && !isFinal) break;
    const end = found < 0 ? bytes.length : found + 1;
    const line = bytes.toString("utf8", at, isLineEnd(bytes[end - 1]) ? end - 1 : end).trim();
    if (line !== "") {
      let record: unknown;
      try {
        record = parseJson(line, keepSpelling);
      } catch (error) {
        throw window.faultAt(
          at,
          `this is not valid JSON (${messageOf(error)}). JSON Lines has one whole object on each line.`,
        );
      }
      if (!isJsonObject(record))
        throw window.faultAt(
          at,
          "this is not an object. JSON Lines has one object on each line, with no array around them.",
        );
      goesOn = visit(record, at, line) !== false;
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
  return eachBlock(window, end, (stopAt) =>
    eachRecord(window, stopAt, true, (record, position) => {
      shape.add(Object.fromEntries(Object.entries(record).map(([key, value]) => [nameOf(key), value])));
      if (shape.fields.size > MOST_KEYS)
        throw window.faultAt(position, `the records have more than ${MOST_KEYS} different keys, which is the limit.`);
    }),
  );
}

export function jsonLinesParser(columns: readonly TextColumn[]): RecordParser {
  const positions = new Map(
    columns.flatMap(({ name, aliases = [] }, at) => [name, ...aliases].map((key) => [key, at] as const)),
  );
  return {
    emptyRows: 0,
    seemsAligned: () => true,
    parse(scope, window, stopAt) {
      const values = columns.map((): Value[] => []);
      let rows = 0;
      const consumed = eachRecord(window, stopAt, false, (record, position, line) => {
        for (const list of values) list.push(null);
        for (const name of Object.keys(record)) {
          const at = positions.get(name);
          if (at === undefined) {
            const remedy = `Declare it, as in --type ${quote(`${name}=string`)}.`;
            throw window.faultAt(position, `the key ${quote(name)} is in none of the sampled rows. ${remedy}`);
          }
          const column = columns[at];
          let given = record[name];
          // What is kept as text keeps its spelling: 1.0 is not 1.
          if (column.type.kind === "string" && typeof given !== "string" && given !== null)
            given = (parseJson(line, true) as typeof record)[name];
          const value = toValue(given, column.type, column.notation, column.isGuessed);
          if (value === undefined) {
            const wider = isInteger(column.type) && typeof given === "number" ? "float64" : "string";
            throw window.faultAt(position, misfitMessage(column, showJson(given), wider));
          }
          values[at][rows] = value;
        }
        return ++rows * columns.length < BATCH_VALUES;
      });
      window.checkEncoding(consumed);
      return { rows, consumed, columns: columns.map(({ type }, at) => vectorOf(scope, type, values[at])) };
    },
  };
}
