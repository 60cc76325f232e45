// What editors and generated clients say about each operator. It is kept apart from the operators, so that no job loads
// it. Types, bounds and defaults come from their schemas, and the compiler refuses a missing or stray entry here.
import type * as operators from "@millrace/ops/operators";
import type * as z from "zod";

type Operators = typeof operators;
type OptionsOf<Name extends keyof Operators> = z.input<Operators[Name]["operator"]["options"]>;
type OptionTexts<Options> = string extends keyof Options ? Record<string, never> : Record<keyof Options, string>;

const PER_COLUMN = "One setting, or a map by column.";
const DURATION = "A number in the time column's own units, or text such as 90s, 30m, 12h or 7d.";
const addBinaryCols = "Appends a boolean <column>_filled for each column, true where a value was replaced.";
const outDtype = "The type of the output.";
const perPosition = "Fits each position of a list by itself. All lists must have one length.";
const freqThreshold = `Keeps the values seen at least this often. ${PER_COLUMN}`;
const numBuckets = `How many ids there are. ${PER_COLUMN}`;
const dtype = "The type of the ids. It must hold the largest.";
const nameSep = "Joins the parts of an output's name.";
const tags = "One tag or several. Tags that they contradict are dropped.";
const properties = "Properties to merge into those of each column.";

/** By the name of the operator's function: what it does, and what each of its options means. */
export const DESCRIPTIONS: { readonly [Name in keyof Operators]: readonly [string, OptionTexts<OptionsOf<Name>>] } = {
  addMetadata: ["Merges tags and properties into the schema.", { tags, properties }],
  addProperties: ["Merges properties into the schema.", { properties }],
  addTags: ["Adds tags to the schema.", { tags }],
  bucketize: [
    "Gives the number of boundaries at or below each value, as int32. Missing goes in the last bucket.",
    {
      boundaries: `The boundaries, in ascending order. Give these or quantiles. ${PER_COLUMN}`,
      quantiles: "Fits the boundaries: for k, the distinct exact quantiles 1/k to (k-1)/k.",
    },
  ],
  categorify: [
    "Numbers values by count, then by value. Id 0 is padding, 1 is missing, and unknown values start at 2. Lists are encoded element by element.",
    {
      freqThreshold,
      maxSize: `The most ids, reserved ones included, or 0 for no limit. Not with freqThreshold. ${PER_COLUMN}`,
      numBuckets: `How many ids unknown values are hashed into; one by default. ${PER_COLUMN}`,
      encodeType: "With joint, a group's columns share one vocabulary. With combo, they become one column of tuples.",
      vocabs: "Maps a column to its values in order, or to a file of them. Nothing is then counted or trimmed.",
      singleTable: "Gives each vocabulary its own range of ids, for one shared embedding table.",
      dtype,
      nameSep: "Joins the names in a group.",
      keepCounts: "Saves the counts of the values left out too, so that an update can add to them.",
    },
  ],
  clip: [
    "Limits values to a range, which is given or fitted. Missing stays missing.",
    {
      minValue: "The smallest value to keep.",
      maxValue: "The largest value to keep.",
      quantiles: "Fits the range as [low, high], such as [0.01, 0.99]. Not with minValue or maxValue.",
    },
  ],
  columnSimilarity: [
    "For a group of two id columns, gives <a>_<b>_sim: the inner product of their rows in sparse feature matrices.",
    {
      leftFeatures: "The path of the first column's matrix: a table with the columns row, col and value.",
      rightFeatures: "The path of the second column's matrix; the same table by default.",
      metric: "inner takes the rows as they are, cosine scales them to unit length, and tfidf weights them first.",
    },
  ],
  dataStats: ["Records each column's share of nulls, distinct values, range and moments as data_stats.", {}],
  derive: [
    "Computes columns with a SQL scalar expression.",
    {
      expr: "The expression. Without name it is applied to each selected column, which it calls x.",
      name: "The name of the one new column.",
    },
  ],
  differenceLag: [
    "Gives x[i] - x[i - shift] as float32, missing unless both rows are in one partition. It sorts nothing.",
    {
      partitionCols: "The key or keys of a partition.",
      shift: "How many rows to look back: one number or several. A negative one looks ahead.",
    },
  ],
  distinct: ["Keeps the first of the rows that agree in the selected columns.", {}],
  dropLowCardinality: [
    "Drops categorical columns that have few ids.",
    { minCardinality: "A column is dropped if its largest id is below this." },
  ],
  dropna: ["Keeps the rows in which no selected column is missing.", {}],
  explode: ["Gives a row for each element of the selected lists. Empty and missing lists give none.", {}],
  fillMean: ["Replaces missing scalars and list elements with the mean.", { addBinaryCols, outDtype, perPosition }],
  fillMedian: ["Replaces missing scalars with the exact median. Integers come out as float64.", { addBinaryCols }],
  fillMissing: [
    "Replaces missing values with a constant.",
    {
      fillVal: "The constant, which may be of any scalar type.",
      elements: "Fills the elements of lists too.",
      addBinaryCols,
    },
  ],
  fillMode: [
    "Replaces missing scalars and list elements with the most frequent value: the smallest, on a tie.",
    { addBinaryCols, keepCounts: "Saves the count of every value, so that an update can choose the mode again." },
  ],
  filter: [
    "Keeps the rows for which a condition is true.",
    { where: "The condition, as a SQL expression. A row for which it is unknown is dropped." },
  ],
  groupby: [
    "Gives one row for each distinct key, in key order, with aggregates named <column>_<agg>. Rows with a missing key are dropped.",
    {
      groupbyCols: "One key or several. They are output only if selected.",
      sortCols: "The selected columns that order the rows of a group.",
      ascending: "The direction of sortCols: one, or one for each.",
      aggs: "An aggregate, a list of them, or a map by column.",
      nameSep,
    },
  ],
  hashBucket: ["Hashes each value or list element into a fixed number of ids, as int32.", { numBuckets }],
  hashedCross: ["Hashes the tuple of each group, and that of all ungrouped columns, into ids.", { numBuckets }],
  joinExternal: [
    "Appends the columns of a side table, which is saved with the workflow. A row is repeated for each match.",
    {
      table: "The side table's path or URI.",
      on: "One key or several. It is required, except with asOf.",
      how: "left keeps the rows that have no match, and inner drops them.",
      onExt: "The keys' names in the side table, if they differ.",
      columnsExt: "The side columns to take, keys included; all by default.",
      dropDuplicatesExt: "Drops side rows that are equal in all the columns taken.",
      suffix: "Appended to the name of a side column that a selected column has too.",
      asOf: "The input's time column. Each row then gets the latest side row at or before its own time.",
      asOfExt: "The side table's time column, if its name differs.",
      tolerance: `How much earlier a side row may be, with asOf. ${DURATION}`,
    },
  ],
  joinGroupby: [
    "Looks up statistics of other columns by each selected key. An unseen key gives missing.",
    { contCols: "The column or columns to summarise.", stats: "One statistic or several.", nameSep },
  ],
  kernel: [
    "Applies your own function of one number to each value, as float32, on the CPU or a GPU.",
    { function: "The name under which a plugin module exports the function." },
  ],
  labelEncode: ["Numbers values from 0 in their own order. Missing and unknown values give missing.", { dtype }],
  listSlice: [
    "Takes part of each list, and may pad it to a fixed width.",
    {
      start: "The first position; a negative one counts from the end. Alone, 3 takes the first three and -3 the last.",
      end: "The position to stop before.",
      pad: "Pads shorter lists to the slice's width.",
      padValue: "The value to pad with.",
      padSide: "Where the padding goes.",
    },
  ],
  logOp: ["Gives ln(1 + x) as float32. Less than -1 gives missing.", {}],
  normalize: ["Gives (x - mean) / std, with divisor n - 1.", { outDtype, perPosition }],
  normalizeMinMax: ["Gives (x - min) / (max - min), not clamped.", { outDtype, perPosition }],
  normalizeRobust: ["Gives (x - median) / (q75 - q25).", { outDtype }],
  oneHot: [
    "Gives a fixed-size list with a place for each frequent value, and a 1 at the row's own. Missing and unknown values give zeros.",
    {
      maxSize: `Keeps this many of the most frequent values. ${PER_COLUMN}`,
      freqThreshold,
      dtype: "The type of the list's elements.",
    },
  ],
  pca: [
    "Centres each column of lists, and projects it on its principal components, largest first. Missing is an error.",
    {
      components: "How many components to keep.",
      whiten: "Scales each component to unit variance.",
      outDtype,
      tolerance: "For long lists: the relative residual at which the iteration stops.",
      maxPasses: "For long lists: the most passes over the data.",
      seed: "For long lists: the seed of the random start.",
    },
  ],
  quantileTransform: [
    "Gives each value's place in the fitted distribution.",
    {
      quantiles: "How many exact quantiles describe the distribution.",
      output: "uniform gives the place, from 0 to 1. normal gives the standard normal value of that place.",
      outDtype,
    },
  ],
  reduceDtypeSize: [
    "Gives signed integers the narrowest type that holds their fitted range, and floats one type.",
    { floatDtype: "The type for floats." },
  ],
  rename: [
    "Renames columns.",
    {
      postfix: "Goes after every name.",
      name: "The new name of a single column.",
      prefix: "Goes before every name.",
      names: "Maps old names to new ones, before prefix and postfix are added.",
    },
  ],
  sort: [
    "Sorts the whole dataset stably, with missing values last.",
    { by: "One key or several.", ascending: "The direction: one, or one for each key." },
  ],
  stack: [
    "Joins the selected numbers, booleans and fixed-size lists into one list.",
    { name: "The name of the list.", outDtype: "The type of its elements." },
  ],
  tagAsItemFeatures: ["Adds the tag item.", {}],
  tagAsItemID: ["Adds the tags item and id.", {}],
  tagAsUserFeatures: ["Adds the tag user.", {}],
  tagAsUserID: ["Adds the tags user and id.", {}],
  targetEncoding: [
    "Gives TE_<key>_<target>: the target's smoothed mean for each selected key. The fit's own rows are encoded out of fold.",
    {
      target: "One target column or several.",
      pSmooth: "The weight of the overall mean.",
      kfold: "The number of folds.",
      foldSeed: "The seed that assigns rows to folds.",
      dropFolds: "False adds each row's fold as __fold__.",
      outDtype,
      nameSep,
      targetMean: "Replaces the fitted overall mean: a number, a list, or a map by target.",
      outCol: "A name for each output.",
    },
  ],
  valueCount: ["Records the shortest and longest list of each column as value_count.", {}],
  window: [
    "Gives each row aggregates over earlier rows of its partition, named like amount_mean_7d. Rows stay in input order.",
    {
      partitionCols: "The key or keys of a partition. Without any, all rows are in one.",
      orderBy: "The time column. A row in which it is missing is in no frame.",
      range: `The frame of a row at time t has the rows with t - range <= time < t. ${DURATION}`,
      rows: "The frame has this many rows before the row. With neither this nor range, it has all of them.",
      includeCurrent: "Puts the row itself in its frame, and with range the others at its time.",
      delay: `Moves both ends of a range back, for labels that arrive late. ${DURATION}`,
      aggs: "An aggregate, a list of them, or a map by column.",
    },
  ],
};
