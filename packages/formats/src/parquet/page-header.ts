import type { Scope } from "@millrace/core";
import { kernelsOf } from "@millrace/kernels";
import { ENCODING, PAGE } from "./constants.ts";
import { damaged } from "./damage.ts";

export interface PageHeader {
  /** The bytes of the header itself. */
  readonly length: number;
  readonly type: number;
  readonly size: number;
  readonly uncompressedSize: number;
  readonly checksum: number | undefined;
  /** Levels in a data page, entries in a dictionary, and 0 in a page of another kind. */
  readonly count: number;
  readonly encoding: number;
  /** The sizes of a v2 page's levels, which precede its values and are never compressed. */
  readonly repetitionSize: number;
  readonly definitionSize: number;
  readonly compressed: boolean;
  /** How a v1 page's levels are encoded. */
  readonly definitionEncoding: number;
  readonly repetitionEncoding: number;
}

/** Where the kernel puts the fields of each type of page. An index page, the second, has none. */
const DETAILS = [8, 16, 24, 32];

function counted(value: number, what: string): number {
  if (!(value >= 0 && value <= Number.MAX_SAFE_INTEGER)) throw damaged(`${what} is not valid`);
  return value;
}

export class PageHeaderParser {
  readonly #scope: Scope;
  readonly #fields: Float64Array;

  constructor(scope: Scope) {
    this.#scope = scope;
    this.#fields = scope.allocate(Float64Array, 40);
  }

  /** Undefined if the header goes on past these bytes of the arena. */
  parse(address: number, size: number): PageHeader | undefined {
    const fields = this.#fields;
    const length = kernelsOf(this.#scope).readPageHeader(address, size, fields.byteOffset);
    if (length === -1) return undefined;
    if (length < 0) throw damaged("a page header cannot be decoded");
    const type = counted(fields[1], "a page's type");
    const details = DETAILS[type];
    if (details === undefined) throw damaged("a page header is incomplete");
    const isV1 = type === PAGE.data;
    const isV2 = type === PAGE.dataV2;
    const hasValues = isV1 || isV2 || type === PAGE.dictionary;
    return {
      length,
      type,
      size: counted(fields[3], "a page's size"),
      uncompressedSize: counted(fields[2], "a page's size"),
      checksum: Number.isNaN(fields[4]) ? undefined : fields[4],
      count: hasValues ? counted(fields[details + 1], "a page's number of values") : 0,
      encoding: hasValues ? counted(fields[details + (isV2 ? 4 : 2)], "a page's encoding") : 0,
      definitionSize: isV2 ? counted(fields[details + 5], "the size of a page's levels") : 0,
      repetitionSize: isV2 ? counted(fields[details + 6], "the size of a page's levels") : 0,
      compressed: !isV2 || fields[details + 7] !== 0,
      definitionEncoding: isV1 && fields[details + 3] === ENCODING.bitPacked ? ENCODING.bitPacked : ENCODING.rle,
      repetitionEncoding: isV1 && fields[details + 4] === ENCODING.bitPacked ? ENCODING.bitPacked : ENCODING.rle,
    };
  }
}
