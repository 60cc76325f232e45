export type ArrowLibrary = typeof import("apache-arrow");

/** It takes longer to load than a small job takes to run, so only jobs that use Arrow pay for it. */
export const loadArrow = (): Promise<ArrowLibrary> => import("apache-arrow");

// The numbers of Arrow's Schema.fbs, by which its data can be read without loading the library.
export const ARROW = {
  dictionary: -1,
  null: 1,
  int: 2,
  float: 3,
  binary: 4,
  utf8: 5,
  bool: 6,
  decimal: 7,
  date: 8,
  time: 9,
  timestamp: 10,
  list: 12,
  struct: 13,
  fixedBinary: 15,
  fixedList: 16,
  map: 17,
  duration: 18,
  largeBinary: 19,
  largeUtf8: 20,
  largeList: 21,
  binaryView: 23,
  utf8View: 24,
} as const;
