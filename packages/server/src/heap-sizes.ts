// About the most that values take as JavaScript objects, with the copies made on their way to or from vectors.
import { sumOf, type Vector, vectorBytes } from "@millrace/core";

const FIELD_BYTES = 64;
const ITEM_BYTES = 64;
/** A string gets an array of its own while its column is built. Only one column's are held at a time. */
const STRING_BYTES = 224;
const CONTAINER_BYTES = 64;

const [QUOTE, BACKSLASH, COMMA, COLON, OPEN_LIST, OPEN_OBJECT] = Buffer.from('"\\,:[{');

/** For a body of JSON, from its punctuation alone. */
export function parsedJsonBytes(body: Uint8Array): number {
  let [quotes, commas, fields, containers] = [0, 0, 0, 0];
  for (let at = 0; at < body.length; at++) {
    const byte = body[at];
    if (byte === QUOTE) {
      quotes++;
      for (at++; at < body.length && body[at] !== QUOTE; ) at += body[at] === BACKSLASH ? 2 : 1;
    } else if (byte === COMMA) commas++;
    else if (byte === COLON) fields++;
    else if (byte === OPEN_LIST || byte === OPEN_OBJECT) containers++;
  }
  // Rows count among the items of lists, and a column has at most a string for each item.
  const items = Math.max(0, commas + containers - fields);
  const strings = Math.max(0, Math.min(items, quotes - fields));
  return (
    3 * body.length + FIELD_BYTES * fields + ITEM_BYTES * items + STRING_BYTES * strings + CONTAINER_BYTES * containers
  );
}

function objectBytes(vector: Vector): number {
  if (vector.layout === "fixed") return ITEM_BYTES * vector.length;
  if (vector.layout === "list") return 2 * CONTAINER_BYTES * vector.length + objectBytes(vector.elements);
  if (vector.layout === "struct") return 2 * CONTAINER_BYTES * vector.length + sumOf(vector.fields, objectBytes);
  return (ITEM_BYTES + STRING_BYTES) * vector.length;
}

export const plainValuesBytes = (vector: Vector): number => objectBytes(vector) + 2 * vectorBytes(vector);
