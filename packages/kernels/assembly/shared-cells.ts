// What the parsers of cells share.

// The statuses of a cell. `parseFixed` in the formats package uses the same numbers.
export const EMPTY: u32 = 0;
export const PARSED: u32 = 1;
/** Not parsed. */
export const ODD: u32 = 2;
/** Parsed, but no ground for guessing the type: "007", or "3.0" as an integer. */
export const LOOSE: u32 = 3;

export const MINUS: u32 = 45;
export const PLUS: u32 = 43;

/** Above 9 for any other byte. */
export function digitAt(at: usize): u32 {
  return u32(load<u8>(at)) - 48;
}
