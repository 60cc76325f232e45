// The Yeo-Johnson power transform, as scikit-learn's PowerTransformer has it. Follow it with Normalize to standardise.
//   millrace run DATA --workflow SPEC --plugin yeo-johnson.js --out OUT
import {
  asContinuous,
  asNumbers,
  dataError,
  defineOperator,
  definePlugin,
  mapNumbers,
  moments,
  quote,
  withOrigin,
  z,
} from "millrace/plugin";

/** @import { Column, DataType, ExactSums, Fitted, Graph, ValueStatistic } from "millrace/plugin" */

export const identity = definePlugin({ name: "yeo-johnson", version: "1" });

/** @type {DataType} */
const FLOAT64 = { kind: "float64" };
/** Each pass tries 17 powers about the best so far, this far apart. So they lie between -9 and 9. */
const SPACINGS = [1, 1 / 8, 1 / 64];
const REACH = 8;

/** @type {(x: number, power: number) => number} */
function transform(x, power) {
  if (x < 0) return -transform(-x, 2 - power);
  return power === 0 ? Math.log1p(x) : Math.expm1(power * Math.log1p(x)) / power;
}

/** @type {(y: number, power: number) => number} */
function invert(y, power) {
  if (y < 0) return -invert(-y, 2 - power);
  return Math.expm1(power === 0 ? y : Math.log1p(power * y) / power);
}

/**
 * The log-likelihood of each power, for one value. It is made of `moments`, whose sums are exact, so it comes out the
 * same in any order.
 *
 * @param {readonly number[]} powers
 * @returns {ValueStatistic<ExactSums[], number[]>}
 */
function likelihoods(powers) {
  /** @type {((x: number) => number)[]} */
  const measures = [
    (x) => Math.sign(x) * Math.log1p(Math.abs(x)),
    ...powers.map((power) => (/** @type {number} */ x) => transform(x, power)),
  ];
  return {
    over: "values",
    // The powers follow from the pass before, so new rows alone cannot renew it.
    isFinal: true,
    empty: () => measures.map(moments.empty),
    async add(sums, { values, weights }, { scope: owner, device }) {
      const scope = owner.fork();
      try {
        for (const [at, measure] of measures.entries()) {
          const measured = { values: mapNumbers(scope, values, FLOAT64, measure), weights };
          sums[at] = await moments.add(sums[at], measured, { scope, device });
          scope.reset();
        }
        return sums;
      } finally {
        scope[Symbol.dispose]();
      }
    },
    merge: (left, right) => left.map((sums, at) => moments.merge(sums, right[at])),
    finish(sums) {
      const [logs, ...transformed] = sums.map(moments.finish);
      if (logs.infinite) return [];
      return transformed.map(({ deviation, infinite }, at) =>
        infinite || !(deviation > 0) ? -Infinity : (powers[at] - 1) * logs.mean.value - Math.log(deviation),
      );
    },
    save: (sums) => sums.map(moments.save),
    load: (saved) => z.array(z.json()).length(measures.length).parse(saved).map(moments.load),
  };
}

/**
 * Asks for one pass at a time, since each needs the result of the last.
 *
 * @type {(graph: Graph, column: Column) => Fitted<number>}
 */
function fitPower(graph, column) {
  let best = 1;
  for (const [round, spacing] of SPACINGS.entries()) {
    const powers = Array.from({ length: 2 * REACH + 1 }, (_, at) => best + (at - REACH) * spacing);
    const { pass, result } = graph.summarise(`${column.name}/${round}`, [column], likelihoods(powers));
    if (!result) return { pass, result };
    if (result.length === 0)
      throw dataError(`${quote(column.name)} has an infinite value. Put Clip before this operator.`);
    const top = result.indexOf(Math.max(...result));
    // A constant column is left as it is.
    if (result[top] === -Infinity) break;
    // The last step is to the peak of the parabola through the best three.
    const shift = (result[top - 1] - result[top + 1]) / (2 * (result[top - 1] - 2 * result[top] + result[top + 1]));
    best = powers[top] + (round === SPACINGS.length - 1 && Number.isFinite(shift) ? shift * spacing : 0);
  }
  return { pass: 0, result: best };
}

/** Makes each column more nearly normal, by the power of greatest likelihood, which the property `lambda` gives. */
export const yeoJohnson = defineOperator({
  name: "YeoJohnson",
  options: z.strictObject({}),
  plan: ({ graph, columns }) =>
    columns.map((given) => {
      const column = asNumbers(graph, given);
      const fitted = fitPower(graph, column);
      const power = fitted.result ?? 1;
      const output = graph.mapElements(
        column,
        FLOAT64,
        (scope, values) => mapNumbers(scope, values, FLOAT64, (x) => transform(x, power)),
        { needs: [fitted] },
      );
      withOrigin(output, { kind: "function", source: column, invert: (y) => invert(y, power) });
      return asContinuous({ ...output, properties: { ...output.properties, lambda: power } });
    }),
});
