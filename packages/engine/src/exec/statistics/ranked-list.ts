import { clamp, type FixedVector, FLOAT64, type FlatVector, fixedVector, KiB } from "@millrace/core";
import { type BinScale, binsOf, gather, take } from "@millrace/kernels";
import { MOST_BLOCK_BYTES, type SpillWriter } from "../../exchange/runs.ts";
import { RankHistogram } from "./rank-histogram.ts";
import { ValueList } from "./value-list.ts";

/** The counts for values in memory fit the processor's second-level cache. Spilled values are worth a finer histogram. */
const BIN_BITS = { least: 8, held: 16, spilled: 18 };
/** Each bin has a cost, which fewer values would not repay. */
const LEAST_BIN_VALUES = 8;
const SAMPLED_VALUES = KiB;
/** The sample is judged in this many stretches. */
const STRETCHES = 64;
/** With a larger share of the values left to sort, all the tasks should sort them, and not the last alone. */
const MOST_NARROWED_SHARE = 1 / 8;

/** Spans all but the rarest values, so that a few far ones cannot squeeze the rest into one bin. */
function scaleOf(sample: Float64Array, bits: number): BinScale {
  const margin = sample.length >> 9;
  return { low: sample[margin] ?? 0, high: sample.at(-1 - margin) ?? 0, bits };
}

/** A list of numbers for a statistic that wants only the values at some ranks, so that most need not be sorted. */
export class RankedList extends ValueList<FixedVector> {
  /**
   * As `seal`, but only for the values in the same bins of a histogram as those at `ranks`. The first count of each bin
   * includes the bins before it that were left out.
   */
  sealAround(ranks: readonly number[]): FlatVector[] {
    const held = this.scope;
    using scope = held.fork();
    using step = held.fork();
    const bits = clamp(Math.ceil(Math.log2(this.size / LEAST_BIN_VALUES)), BIN_BITS.least, BIN_BITS.held);
    const histogram = new RankHistogram(scope, scaleOf(this.#sample(), bits));
    for (const { values, weights } of this.pieces) {
      histogram.addWeighted(step, values, weights);
      step.reset();
    }
    histogram.choose(scope, ranks);
    this.pieces = this.pieces.map(({ values, weights }) => {
      const rows = histogram.wantedRows(step, values);
      const kept = { values: take(held, values, rows), weights: weights && gather(held, weights, rows) };
      for (const array of weights ? [values.values, weights] : [values.values]) held.free(array);
      step.reset();
      return kept;
    });
    const [keys, counts] = this.seal();
    histogram.addPassedOver(step, keys as FixedVector, counts.values);
    return [keys, counts];
  }

  /** The scale of a histogram that would leave few of its values around this many quantiles, if there is one. */
  scaleThatNarrows(quantiles: number): BinScale | undefined {
    const sample = this.#sample();
    if (sample.length < SAMPLED_VALUES / 2) return undefined;
    using scope = this.scope.fork();
    const scale = scaleOf(sample, BIN_BITS.spilled);
    const bins = binsOf(scope, fixedVector(FLOAT64, scope.copy(Float64Array, sample)), scale);
    const binAt = (stretch: number) => bins[Math.floor((stretch * (bins.length - 1)) / STRETCHES)];
    let keptStretches = 0;
    for (let at = 0; at < STRETCHES; at++)
      keptStretches += Math.min(1, Math.ceil(quantiles / STRETCHES) / (1 + binAt(at + 1) - binAt(at)));
    return keptStretches <= STRETCHES * MOST_NARROWED_SHARE ? scale : undefined;
  }

  /** Appends the values as they came to run `index`, and those that have counts, with them, to the next. */
  async writeUnsorted(writer: SpillWriter, index: number): Promise<void> {
    using scope = this.scope.fork();
    for (const { values, weights } of this.pieces) {
      if (weights) {
        const counts = scope.allocate(Float64Array, weights.length);
        counts.set(weights);
        await writer.append(index + 1, [values, fixedVector(FLOAT64, counts)], MOST_BLOCK_BYTES);
        scope.reset();
      } else await writer.append(index, [values], MOST_BLOCK_BYTES);
    }
  }

  /** Evenly spaced values that are finite, in order. */
  #sample(): Float64Array {
    const sample = new Float64Array(SAMPLED_VALUES + this.pieces.length);
    let size = 0;
    for (const piece of this.pieces) {
      const { values, length } = piece.values;
      const count = Math.ceil((SAMPLED_VALUES * length) / this.size);
      for (let at = 0; at < count; at++) {
        sample[size] = Number(values[Math.floor((at * length) / count)]);
        if (Number.isFinite(sample[size])) size++;
      }
    }
    return sample.subarray(0, size).sort();
  }
}
