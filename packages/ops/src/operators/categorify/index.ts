import {
  allocateFixed,
  type DataType,
  idProperties,
  integerRange,
  type Properties,
  quote,
  usageError,
  wordsOf,
} from "@millrace/core";
import { address, kernelsOf, storageCode } from "@millrace/kernels";
import type { Fitted } from "../../graph/graph.ts";
import { withOrigin } from "../../graph/origin.ts";
import { defineOperator } from "../../spec/operator.ts";
import { asCategorical } from "../../spec/options.ts";
import { FIRST_BUCKET, MISSING_ID, Options, type Settings, settingsOf } from "./options.ts";
import { encode, type Keys, keysOf, type ToIds, type Vocabulary, vocabularyOf } from "./vocabulary.ts";

/** Planning has checked that the largest id fits the type. */
function numbering(type: DataType, firstId: number, buckets: number, hash: Keys["hash"]): ToIds {
  const wide = type.kind.endsWith("64");
  return (scope, keys, ranks) => {
    const ids = allocateFixed(scope, type, ranks.length);
    const words = wide ? wordsOf(ids.values) : (ids.values as Int32Array);
    // Ranks are below 2^31, so these ids fit 32 bits. A served row is quicker without a call of the kernels.
    if (buckets === 1 && firstId <= 2 ** 31 && ranks.length > 1) {
      const narrow = wide ? scope.allocate(Uint32Array, ranks.length) : words;
      const [source, valid] = [address(scope, ranks), address(scope, keys.valid)];
      kernelsOf(scope).rankIds(source, valid, ranks.length, firstId, FIRST_BUCKET, MISSING_ID, narrow.byteOffset);
      if (wide) kernelsOf(scope).widen(narrow.byteOffset, storageCode(narrow), ranks.length, words.byteOffset);
      return ids;
    }
    const hashes = buckets > 1 ? hash(scope, keys) : null;
    const { valid } = keys;
    for (let row = 0; row < ranks.length; row++) {
      let id = firstId + ranks[row];
      if (ranks[row] < 0)
        id = valid && valid[row] === 0 ? MISSING_ID : FIRST_BUCKET + (hashes ? hashes[row] % buckets : 0);
      if (wide) {
        words[2 * row] = id;
        words[2 * row + 1] = id > 0xffff_ffff ? id / 2 ** 32 : 0;
      } else words[row] = id;
    }
    return ids;
  };
}

function propertiesOf(settings: Settings, vocabulary: Vocabulary, firstId: number): Properties {
  const { name, reserved, numBuckets, freqThreshold, maxSize } = settings;
  const table = vocabulary.result?.table;
  const paths = table?.parts.map(({ file }) => `vocabularies/${file}`) ?? [];
  return {
    num_buckets: numBuckets ?? null,
    freq_threshold: freqThreshold,
    max_size: maxSize,
    ...(table && {
      cat_path: paths.length === 1 ? paths[0] : paths,
      ...idProperties(reserved + table.rows),
      domain: { min: 0, max: firstId + table.rows - 1, name },
    }),
  };
}

/** Gives each value an id by rank: most frequent first, ties by value. Missing is 1, and unknown values start at 2. */
export const categorify = defineOperator({
  name: "Categorify",
  options: Options,
  mapPaths(step, replace) {
    if (!step.vocabs) return step;
    const vocabs = Object.entries(step.vocabs).map(([name, given]) => [
      name,
      typeof given === "string" ? replace(given) : given,
    ]);
    return { ...step, vocabs: Object.fromEntries(vocabs) };
  },
  plan({ graph, columns, options }) {
    const all = settingsOf(columns, options);
    const type = { kind: options.dtype };
    // In a single table, ids start past every column's buckets, and wait for the vocabularies before them.
    let nextId = all.reduce((most, { reserved }) => Math.max(most, reserved), 0);
    const needs: Fitted<unknown>[] = [];
    const outputs = all.flatMap((settings) => {
      const keys = keysOf(graph, settings);
      const vocabulary = vocabularyOf(graph, settings, keys, options.keepCounts);
      const firstId = options.singleTable ? nextId : settings.reserved;
      nextId = firstId + (vocabulary.result?.table?.rows ?? 0);
      if (nextId - 1 > integerRange(type.kind)[1]) {
        throw usageError(
          `The ids of ${quote(settings.name)} reach ${nextId - 1}, which dtype ${type.kind} cannot hold. Choose a wider dtype, or set maxSize.`,
        );
      }
      // Waiting for the one that is fitted last is waiting for them all.
      if (options.singleTable && !vocabulary.result && vocabulary.pass >= (needs[0]?.pass ?? 0)) needs[0] = vocabulary;
      const toIds = numbering(type, firstId, settings.reserved - FIRST_BUCKET, keys.hash);
      return keys.columns.map((column) => {
        const ids = withOrigin(encode(graph, column, vocabulary, { type, needs, toIds }), {
          kind: "ids",
          firstId,
          reservedIds: settings.reserved,
          vocabulary,
          decodeKey: keys.decodeKey,
        });
        return asCategorical(ids, propertiesOf(settings, vocabulary, firstId));
      });
    });
    // Combining uses the groups up. Joint ones remain, for the operators that follow.
    return options.encodeType === "combo" ? outputs.map((column) => ({ ...column, places: undefined })) : outputs;
  },
});
