// strftime and strptime, whose formats are compiled for kernels/assembly/time-formats.ts.
import {
  type BytesVector,
  type DataType,
  type FixedVector,
  quote,
  type Scope,
  STRING,
  usageError,
  valueAt,
} from "@millrace/core";
import { address, kernelsOf, longsAt } from "@millrace/kernels";
import { textOf } from "./casts.ts";
import { floorDivide } from "./conversions.ts";
import { isInstant, microsOf } from "./intervals.ts";
import { filled, quotedText, type Rules, rule, strict } from "./term.ts";
import { writtenText } from "./text-operands.ts";
import { findZone } from "./zones.ts";

const [SPECIFIER, UNPADDED] = [256, 512];
const MOST_FIELD_BYTES = 9;
const READ = "YymdHIMSfgnpbBaAjzZ";
const WRITTEN = `${READ}wuUWVG`;
const SHORTHANDS = { c: "%Y-%m-%d %H:%M:%S", x: "%Y-%m-%d", X: "%H:%M:%S", T: "%H:%M:%S", h: "%b" };

const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** `others` are the specifiers that stand for more format. */
function compile(format: string, letters: string, others: Readonly<Record<string, string>>): number[] {
  return [...format.matchAll(/%(-?)(.?)|[^%]+/gsu)].flatMap(([piece, unpadded, letter]) => {
    if (letter === undefined || piece === "%%") return [...encoder.encode(letter ?? piece)];
    if (Object.hasOwn(others, letter)) return compile(others[letter], letters, {});
    if (letter && letters.includes(letter)) return SPECIFIER + (unpadded ? UNPADDED : 0) + letter.charCodeAt(0);
    const known = [...letters, ...Object.keys(SHORTHANDS), "%"].map((each) => `%${each}`).join(" ");
    throw usageError(`The format ${quote(format)} cannot have ${quote(piece)}. Choose from ${known}.`);
  });
}

const strftime = rule(2, 2, (terms, name) => {
  // DuckDB takes the format on either side.
  const [given, format] =
    typeof terms[1].literal === "string" || terms[0].literal === undefined ? terms : terms.toReversed();
  const time = microsOf(given, name);
  const others = { ...SHORTHANDS, z: "+00", Z: isInstant(time) ? "UTC" : "" };
  const codes = Uint16Array.from(compile(quotedText(format, name, "a format"), WRITTEN, others));
  const rowBytes = codes.reduce((sum, code) => sum + (code & SPECIFIER ? MOST_FIELD_BYTES : 1), 0);
  return strict(STRING, [time], (scope, [vector], { rows }) =>
    writtenText(scope, rows, rows * rowBytes, (result) =>
      kernelsOf(scope).formatTimes(longsAt(scope, vector), rows, address(scope, codes), codes.length, result),
    ),
  );
});

/** Moves a time from the clocks of the zone whose name lies at these addresses to UTC. False if there is no such zone. */
function leaveZone(scope: Scope, ticks: BigInt64Array, row: number, perSecond: bigint, names: Uint32Array): boolean {
  const zone = findZone(
    decoder.decode(new Uint8Array(scope.arena.buffer, names[2 * row], names[2 * row + 1] - names[2 * row])),
  );
  if (zone) ticks[row] -= perSecond * BigInt(zone.offsetOfLocal(Number(floorDivide(ticks[row], perSecond))));
  return zone !== undefined;
}

const strptime = (lenient: boolean) =>
  rule(2, 2, ([text, given], name) => {
    const format = quotedText(given, name, "a format");
    const codes = Uint16Array.from(compile(format, READ, SHORTHANDS));
    const has = (letter: string) => codes.some((code) => code % UNPADDED === SPECIFIER + letter.charCodeAt(0));
    const [namesZone, perSecond] = [has("Z"), has("n") ? 10n ** 9n : 10n ** 6n];
    const type: DataType = { kind: "timestamp", unit: has("n") ? "ns" : "us", utc: has("z") || namesZone };
    return strict<BytesVector>(type, [textOf(text, name)], (scope, [vector], outcome) => {
      const { rows } = outcome;
      function refuse(row: number): void {
        const shown = () => quote((valueAt(vector, row) as string).slice(0, 100));
        if (lenient) outcome.drop(row);
        else
          outcome.fail(
            row,
            `${shown()} is not a time of the format ${quote(format)}. try_strptime would make it missing.`,
          );
      }
      const zones = scope.zeros(Uint32Array, namesZone ? 2 * rows : 0);
      const source = [
        address(scope, vector.offsets),
        address(scope, vector.bytes),
        rows,
        address(scope, codes),
        codes.length,
      ] as const;
      const times = filled(scope, type, rows, (out) =>
        outcome.settle(
          (faults) => kernelsOf(scope).parseTimes(...source, perSecond, zones.byteOffset, out, faults),
          refuse,
        ),
      ) as FixedVector<BigInt64Array>;
      for (let row = 0; namesZone && row < rows; row++)
        if (
          zones[2 * row + 1] > zones[2 * row] &&
          outcome.has(row) &&
          !leaveZone(scope, times.values, row, perSecond, zones)
        )
          refuse(row);
      return times;
    });
  });

export const TIME_FORMATS: Rules = { strftime, strptime: strptime(false), try_strptime: strptime(true) };
