// Trains a small click model with TensorFlow.js on batches from a workflow.
//   node examples/training/train.js [INPUT]
// INPUT has the columns user, item, price and label. Without one, clicks are simulated.
import * as tf from "@tensorflow/tfjs";
import { categorify, Dataset, fillMissing, normalize, select, toTensors, Workflow } from "millrace";

const EPOCHS = 3;

/** Some users click more, some items draw more clicks, and a high price puts people off. */
function simulateClicks(rows) {
  const draws = tf.randomUniform([rows, 4], 0, 1, "float32", 1).arraySync();
  return Dataset.fromRows(
    draws.map(([a, b, c, chance]) => {
      const [user, item, price] = [Math.floor(40 * a), Math.floor(30 * b), 100 * c];
      const appetite = 2 * Math.sin(user) + 2 * Math.cos(item) + (50 - price) / 30;
      return { user: `u${user}`, item: `i${item}`, price, label: +(chance < 1 / (1 + Math.exp(-appetite))) };
    }),
  );
}

/** An embedding for each id column, joined with the price and passed through one hidden layer. */
function buildModel(embeddingSizes) {
  const kernelInitializer = tf.initializers.glorotUniform({ seed: 1 });
  const inputs = [];
  const features = Object.entries(embeddingSizes).map(([name, { cardinality, dimension }], seed) => {
    inputs.push(tf.input({ name, shape: [1], dtype: "int32" }));
    const embeddingsInitializer = tf.initializers.randomNormal({ stddev: 0.05, seed: seed + 1 });
    const embedding = tf.layers.embedding({ inputDim: cardinality, outputDim: dimension, embeddingsInitializer });
    return tf.layers.flatten().apply(embedding.apply(inputs.at(-1)));
  });
  inputs.push(tf.input({ name: "price", shape: [1] }));
  const joined = tf.layers.concatenate().apply([...features, inputs.at(-1)]);
  const hidden = tf.layers.dense({ units: 16, activation: "relu", kernelInitializer }).apply(joined);
  const model = tf.model({
    inputs,
    outputs: tf.layers.dense({ units: 1, activation: "sigmoid", kernelInitializer }).apply(hidden),
  });
  model.compile({ optimizer: tf.train.adam(0.02), loss: "binaryCrossentropy" });
  return model;
}

/** Calls `step` with each batch's inputs and labels, and returns the mean of the losses that it gives. */
async function meanLoss(model, batches, step) {
  let [total, rows] = [0, 0];
  for await (const batch of batches) {
    const columns = toTensors(batch, { narrow: true });
    const tensor = (name, type) => tf.tensor(columns[name].values, [batch.numRows, 1], type);
    const [inputs, labels] = [model.inputNames.map((name) => tensor(name)), tensor("label", "float32")];
    total += batch.numRows * (await step(inputs, labels));
    rows += batch.numRows;
    tf.dispose([inputs, labels]);
  }
  return total / rows;
}

tf.enableProdMode();
const clicks = process.argv[2] ? await Dataset.open(process.argv[2]) : simulateClicks(3000);
const { train, valid } = clicks.split({ train: 0.9, valid: 0.1 });
const workflow = new Workflow([
  select("user", "item").pipe(categorify()),
  select("price").pipe(fillMissing(), normalize()),
  select("label"),
]);
await workflow.fit(train);

const model = buildModel(workflow.embeddingSizes());
const learn = (inputs, labels) => model.trainOnBatch(inputs, labels);
const judge = (inputs, labels) =>
  tf.tidy(() => tf.metrics.binaryCrossentropy(labels, model.predictOnBatch(inputs)).mean().arraySync());
for (let epoch = 1; epoch <= EPOCHS; epoch++) {
  const batches = workflow.transform(train).batches({ size: 256, shuffle: true, seed: epoch, dropLast: true });
  const trainLoss = await meanLoss(model, batches, learn);
  const validLoss = await meanLoss(model, workflow.transform(valid).batches(), judge);
  console.log(`epoch ${epoch}: training loss ${trainLoss.toFixed(4)}, validation loss ${validLoss.toFixed(4)}`);
}
await workflow.dispose();
