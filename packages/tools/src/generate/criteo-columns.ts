// Columns shaped like the Criteo 1TB click logs: their cardinalities, shares of nulls and long tails.
import { bytesVector, type Field, fixedVector, INT32, type Scope, STRING, type Vector } from "@millrace/core";

const CARDINALITIES = [
  227605432, 39060, 17295, 7424, 20265, 3, 7122, 1543, 63, 130229467, 3067956, 405282, 10, 2209, 11938, 155, 4, 976, 14,
  292775614, 40790948, 187188510, 590152, 12973, 108, 36,
];
const KEY_NULLS = new Map([
  ...[0, 9, 10, 11, 19, 20, 21].map((column) => [column, 0.04] as const),
  ...[13, 15, 16, 22].map((column) => [column, 0.39] as const),
]);
const COUNTER_NULLS = [0.19, 0.09, 0.25, 0.34, 0.03, 0.09, 0.03, 0, 0, 0.09, 0.45, 0.02, 0.25];
const COUNTER_LOG_MEANS = [2, 5, 1.5, 3.5, 2, -1, -2, 3, 1.8, -1, 1, 8, 1.5];
const CLICK_SHARE = 0.03;

export type KeyKind = "int" | "string";

/** A value follows from the seed, its column and its row, and so not from how the work is split. */
export interface GeneratedColumn extends Field {
  generate(scope: Scope, seed: number, firstRow: number, rows: number): Vector;
}

/** A bijection on 32 bits that mixes them well. */
function scramble(bits: number): number {
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}

/** Strictly between 0 and 1. */
const uniform = (stream: number, row: number): number =>
  ((scramble(scramble(row) + stream + Math.floor(row / 2 ** 32)) >>> 0) + 0.5) / 2 ** 32;

function integers(name: string, number: number, nullShare: number, draw: (chance: number) => number) {
  const generate = (scope: Scope, seed: number, firstRow: number, rows: number) => {
    const [stream, nullStream] = [0, 1].map((use) => scramble(scramble(seed) + 2 * number + use));
    const values = scope.allocate(Int32Array, rows);
    const valid = nullShare > 0 ? scope.allocate(Uint8Array, rows) : null;
    for (let row = 0; row < rows; row++) values[row] = draw(uniform(stream, firstRow + row));
    for (let row = 0; valid && row < rows; row++) valid[row] = +(uniform(nullStream, firstRow + row) >= nullShare);
    return fixedVector(INT32, values, valid);
  };
  return { name, type: INT32, generate };
}

function asHex(column: ReturnType<typeof integers>): GeneratedColumn {
  const generate: GeneratedColumn["generate"] = (scope, ...range) => {
    const { values, valid, length } = column.generate(scope, ...range);
    const offsets = scope.allocate(Int32Array, length + 1);
    const bytes = scope.allocate(Uint8Array, 8 * length);
    for (let row = 0; row <= length; row++) offsets[row] = 8 * row;
    for (let at = 0; at < bytes.length; at++)
      bytes[at] = "0123456789abcdef".charCodeAt((values[at >> 3] >>> (28 - 4 * (at & 7))) & 15);
    return bytesVector(STRING, offsets, bytes, valid);
  };
  return { name: column.name, type: STRING, generate };
}

export function criteoColumns(keys: KeyKind): GeneratedColumn[] {
  const counters = COUNTER_NULLS.map((nullShare, at) => {
    // Log-logistic, which has the logs' heavy tail. Two of their counters go a little below zero.
    const [scale, shift] = [Math.exp(COUNTER_LOG_MEANS[at]), at === 1 || at === 7 ? 3 : 0];
    return integers(
      `I${at + 1}`,
      1 + at,
      nullShare,
      (chance) => Math.min(2 ** 31 - 1, scale * (chance / (1 - chance)) ** 0.7) - shift,
    );
  });
  const categories = CARDINALITIES.map((cardinality, at) => {
    // A rank from a bounded power law, disguised as a hash.
    const exponent = -0.05 - 0.05 * (at % 4);
    const span = (cardinality + 1) ** exponent - 1;
    const column = integers(`C${at + 1}`, 20 + at, KEY_NULLS.get(at) ?? 0, (chance) =>
      scramble(Math.floor((1 + chance * span) ** (1 / exponent)) + scramble(at)),
    );
    return keys === "string" ? asHex(column) : column;
  });
  return [integers("label", 0, 0, (chance) => +(chance < CLICK_SHARE)), ...counters, ...categories];
}
