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

/**
 * Writes each row's smoothed mean as f64. `cells` has the addresses of each fold's f64 sums and counts. The other folds are
 * added up, rather than a row's `own` subtracted, so that not even rounding leaks its target.
 */
export function smoothMeans(
  cells: usize,
  kfold: u32,
  own: usize,
  valid: usize,
  count: u32,
  mean: f64,
  smoothing: f64,
  out: usize,
): void {
  const zero = f64x2.splat(0);
  for (let row: u32 = 0; row < count; row += 2) {
    const folds = own ? v128.load32x2_u(own + (row << 2)) : i64x2.splat(kfold);
    let sums = zero;
    let counts = zero;
    for (let fold: u32 = 0; fold < kfold; fold++) {
      const isOwn = i64x2.eq(folds, i64x2.splat(fold));
      sums = f64x2.add(sums, v128.andnot(v128.load(at32(cells, 2 * fold) + (row << 3)), isOwn));
      counts = f64x2.add(counts, v128.andnot(v128.load(at32(cells, 2 * fold + 1) + (row << 3)), isOwn));
    }
    let isKnown = f64x2.gt(counts, zero);
    if (valid) {
      const flags = i64x2.extend_low_i32x4_u(i32x4.extend_low_i16x8_u(v128.load8x8_u(valid + row)));
      isKnown = v128.and(isKnown, i64x2.neg(flags));
    }
    const smoothed = f64x2.div(
      f64x2.add(sums, f64x2.splat(smoothing * mean)),
      f64x2.add(counts, f64x2.splat(smoothing)),
    );
    v128.store(out + (row << 3), v128.bitselect(smoothed, f64x2.splat(mean), isKnown));
  }
}
