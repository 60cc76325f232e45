import { at32 } from "./shared";

/** The finaliser of SplitMix64. Folds follow from it, so it is part of the saved format. */
function mix(word: u64): u64 {
  word = (word ^ (word >> 30)) * ((u64(0xbf58476d) << 32) | 0x1ce4e5b9);
  word = (word ^ (word >> 27)) * ((u64(0x94d049bb) << 32) | 0x133111eb);
  return word ^ (word >> 31);
}

/** Draws each row's fold from its f64 position. `own` is the same, or `kfold` where the position is `-1 - place`. */
export function drawFolds(positions: usize, count: u32, seed: i64, kfold: u32, folds: usize, own: usize): void {
  const start = mix(seed);
  for (let row: u32 = 0; row < count; row++) {
    const position = i64(load<f64>(positions + (row << 3)));
    const place = u64(position ^ (position >> 63));
    const draw = inline.always(mix(start + (place + 1) * ((u64(0x9e3779b9) << 32) | 0x7f4a7c15)));
    const fold = u32(((draw >> 32) * kfold) >> 32);
    store<u32>(folds + (row << 2), fold);
    store<u32>(own + (row << 2), position < 0 ? kfold : fold);
  }
}

/** Adds f64 `values` to `totals`, except in the rows whose `own` fold, if there are any, is `fold`. */
export function addOtherFolds(values: usize, own: usize, fold: u32, count: u32, totals: usize): void {
  for (let row: u32 = 0; row < count; row++) {
    const mask = own ? -i64(at32(own, row) !== fold) : i64(-1);
    const value = reinterpret<f64>(load<i64>(values + (row << 3)) & mask);
    store<f64>(totals + (row << 3), load<f64>(totals + (row << 3)) + value);
  }
}
