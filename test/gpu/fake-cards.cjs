// Preloaded into every thread of a command. It shows a software driver as the cards of FAKE_CARDS, picks among them as
// Dawn and Mesa's device-select layer do, and logs each call that opens the driver.
const { appendFileSync } = require("node:fs");
const { threadId } = require("node:worker_threads");

const { FAKE_CARDS, NO_LAYER, DRIVER_LOG, CRASH_DRIVER, SPEED_UP } = process.env;
const cards = JSON.parse(FAKE_CARDS).filter(({ mig }) => !mig);

const log = (entry) => appendFileSync(DRIVER_LOG, `${JSON.stringify({ threadId, ...entry })}\n`);

/** Lasts long enough that threads which did not take turns would overlap. */
async function logged(entry, work) {
  log({ ...entry, step: 1 });
  await new Promise((resolve) => setTimeout(resolve, 40));
  return work().finally(() => log({ step: -1 }));
}

function shownCards(powerPreference) {
  // What a driver sees, of which a thread's `process.env` may be only a copy.
  const { DRI_PRIME, MESA_VK_DEVICE_SELECT_FORCE_DEFAULT_DEVICE: only } =
    process.report.getReport().environmentVariables;
  if (only === "1" && !NO_LAYER) return [cards.find(({ bus }) => DRI_PRIME === `pci-0000_${bus}_00_0`) ?? cards[0]];
  const rank = ({ integrated = false }) => Number(integrated === (powerPreference === "high-performance"));
  return cards.toSorted((a, b) => rank(a) - rank(b));
}

function fakeInstance(real, wanted) {
  let shown;
  async function requestAdapter({ powerPreference } = {}) {
    if (CRASH_DRIVER) process.kill(process.pid, "SIGKILL");
    shown ??= shownCards(powerPreference);
    if (shown.length === 0) return null;
    const card = shown.find(({ name }) => name.includes(wanted));
    if (!card) throw new Error(shown.map(({ name }) => ` * backend: 'vulkan', name: '${name}'`).join("\n"));
    const adapter = await real.requestAdapter();
    return {
      info: { description: "a fake driver", isFallbackAdapter: false },
      limits: adapter.limits,
      requestDevice: (options) => logged({ opened: card.bus }, () => adapter.requestDevice(options)),
    };
  }
  return { requestAdapter: (options) => logged({}, () => requestAdapter(options)) };
}

// No software driver wins its trial, so the figure that the trial prints is replaced.
if (SPEED_UP) {
  const print = console.log;
  console.log = (line) => print(line.replace(/"speedUp":[^,}]+/, `"speedUp":${SPEED_UP}`));
}

const { dlopen } = process;
process.dlopen = (module, file, ...flags) => {
  dlopen(module, file, ...flags);
  if (!file.endsWith("dawn.node")) return;
  const { create, globals } = module.exports;
  module.exports = {
    globals,
    create: ([adapter, ...others]) => fakeInstance(create(others), adapter.replace("adapter=", "")),
  };
};
