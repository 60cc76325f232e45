// Preloaded into every thread of a command. It logs the size of each real buffer as it is created and destroyed, and
// how many reads are in flight. It can lose the device once, or hide packages as if they were not installed.
const { appendFileSync, writeFileSync } = require("node:fs");
const { register } = require("node:module");
const { isMainThread } = require("node:worker_threads");

const { BUFFER_LOG, READ_LOG, LOSE_ONCE, HIDE_PACKAGE } = process.env;
const MAP_READ = 1;

if (HIDE_PACKAGE) {
  const hook = `export const resolve = (name, context, next) =>
    next(name === ${JSON.stringify(HIDE_PACKAGE)} ? "absent-" + name : name, context);`;
  register(`data:text/javascript,${encodeURIComponent(hook)}`);
} else if (!isMainThread) {
  // Dawn is not loaded from here: a thread that is ended while it loads, as a spare one may be, aborts the process.
  const { dlopen } = process;
  process.dlopen = (module, file, ...flags) => {
    dlopen(module, file, ...flags);
    if (file.endsWith("dawn.node")) watchDawn(module.exports.globals);
  };
}

function watchDawn({ GPUDevice, GPUBuffer }) {
  const afterEach = ({ prototype }, method, watch) => {
    const original = prototype[method];
    prototype[method] = function (...args) {
      const result = original.apply(this, args);
      watch(this, ...args);
      return result;
    };
  };
  if (BUFFER_LOG) {
    afterEach(GPUDevice, "createBuffer", (_device, { size }) => appendFileSync(BUFFER_LOG, `${size}\n`));
    afterEach(GPUBuffer, "destroy", ({ size }) => appendFileSync(BUFFER_LOG, `${-size}\n`));
    afterEach(GPUDevice, "destroy", () => writeFileSync(`${BUFFER_LOG}.closed`, ""));
  }
  if (READ_LOG) {
    const reading = new Set();
    afterEach(GPUBuffer, "mapAsync", (buffer, mode) => {
      if (mode === MAP_READ) appendFileSync(READ_LOG, `${reading.add(buffer).size}\n`);
    });
    afterEach(GPUBuffer, "unmap", (buffer) => reading.delete(buffer));
  }
  let dispatches = 0;
  afterEach(GPUDevice, "createBindGroup", (device) => {
    if (!LOSE_ONCE || ++dispatches !== 12) return;
    try {
      writeFileSync(LOSE_ONCE, "", { flag: "wx" });
    } catch {
      return;
    }
    device.destroy();
  });
}
