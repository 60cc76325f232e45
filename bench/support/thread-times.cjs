// Preloaded into every thread of a command, on Linux. It logs the CPU time of our own threads, and so leaves out those
// that a software driver starts to do a card's work.
const { subscribe } = require("node:diagnostics_channel");
const { appendFileSync, readdirSync, readFileSync, stat } = require("node:fs");
const { isMainThread, parentPort } = require("node:worker_threads");

const secondsOf = (folder) => Number(readFileSync(`${folder}/schedstat`, "utf8").split(" ")[0]) / 1e9;
const log = (stage, seconds) => appendFileSync(process.env.THREAD_TIMES, `${JSON.stringify({ stage, seconds })}\n`);

if (isMainThread) {
  // Starts libuv's pool, so that every thread of Node's own is there before a driver can be.
  stat(".", () => {});
  const own = readdirSync("/proc/self/task").map((id) => `/proc/self/task/${id}`);
  process.on("exit", () => {
    for (const folder of own) log("main thread, compiler and collector", secondsOf(folder));
  });
} else {
  let [stage, counted] = ["starting threads and the device", 0];
  const switchTo = (next) => {
    const now = secondsOf("/proc/thread-self");
    log(stage, now - counted);
    [stage, counted] = [next, now];
  };
  subscribe("millrace:task", ({ kind }) => switchTo(kind));
  const post = parentPort.postMessage.bind(parentPort);
  parentPort.postMessage = (message) => {
    if (message.outcome) switchTo(stage);
    // These come from the thread that owns the device.
    if (message === "open" || message === "closed") switchTo("feeding the device");
    post(message);
  };
}
