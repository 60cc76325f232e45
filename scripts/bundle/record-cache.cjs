// Preloaded into a job, to save what V8 has compiled of the bundle on the main thread and on a worker.
const { writeFileSync } = require("node:fs");
const { parentPort } = require("node:worker_threads");
const { script, cacheFile } = require("../../dist/load.cjs");

// A cache is stamped with the flags of the moment, and threads start before the job has changed any.
require("node:v8").setFlagsFromString = () => {};

const save = () => writeFileSync(cacheFile, script.createCachedData());

if (parentPort) {
  // A worker is ended without notice, so it saves before each answer.
  const post = parentPort.postMessage.bind(parentPort);
  parentPort.postMessage = (message) => {
    save();
    post(message);
  };
} else process.on("exit", save);
