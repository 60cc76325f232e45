// The numbers of parquet.thrift.
export const PHYSICAL = {
  boolean: 0,
  int32: 1,
  int64: 2,
  int96: 3,
  float: 4,
  double: 5,
  byteArray: 6,
  fixedByteArray: 7,
} as const;
export const REPETITION = { required: 0, optional: 1, repeated: 2 } as const;
export const PAGE = { data: 0, dictionary: 2, dataV2: 3 } as const;

export const ENCODING = {
  plain: 0,
  plainDictionary: 2,
  rle: 3,
  bitPacked: 4,
  deltaBinaryPacked: 5,
  deltaLengthByteArray: 6,
  deltaByteArray: 7,
  rleDictionary: 8,
  byteStreamSplit: 9,
} as const;

export const CODEC = { none: 0, snappy: 1, gzip: 2, lzo: 3, brotli: 4, hadoopLz4: 5, zstd: 6, lz4: 7 } as const;

/** The older annotations, which writers still set beside the logical type. */
export const CONVERTED = {
  string: 0,
  map: 1,
  mapKeyValue: 2,
  list: 3,
  enum: 4,
  decimal: 5,
  date: 6,
  timeMs: 7,
  timeUs: 8,
  timestampMs: 9,
  timestampUs: 10,
  uint8: 11,
  uint16: 12,
  uint32: 13,
  uint64: 14,
  int8: 15,
  int16: 16,
  int32: 17,
  int64: 18,
  json: 19,
} as const;

/** Field numbers in the LogicalType union. */
export const LOGICAL = {
  string: 1,
  map: 2,
  list: 3,
  enum: 4,
  decimal: 5,
  date: 6,
  time: 7,
  timestamp: 8,
  integer: 10,
  null: 11,
  json: 12,
  uuid: 14,
  float16: 15,
} as const;

export const MAGIC = new TextEncoder().encode("PAR1");

export const nameIn = (table: Readonly<Record<string, number>>, code: number): string =>
  Object.keys(table).find((name) => table[name] === code) ?? `number ${code}`;
