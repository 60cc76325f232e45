/** Runs in the browser. Names come from data, so they only ever become text nodes. */
export const PAGE_SCRIPT = `
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => count(number) + " " + noun + (number === 1 ? "" : "s");
const size = (bytes) =>
  bytes < 2 ** 20 ? Math.ceil(bytes / 2 ** 10) + " KiB"
  : bytes < 2 ** 30 ? Math.round(bytes / 2 ** 20) + " MiB"
  : (bytes / 2 ** 30).toFixed(1) + " GiB";
const duration = (seconds) =>
  seconds < 120 ? seconds.toFixed(1) + " s"
  : seconds < 7200 ? (seconds / 60).toFixed(1) + " min"
  : (seconds / 3600).toFixed(1) + " h";

/** The coordinator's time at its last answer, since this machine's clock may differ. */
let coordinatorTime;
/** When the jobs that are shown were fetched. */
let shownAt;
const between = (start, end) => duration(Math.max(0, new Date(end ?? coordinatorTime) - new Date(start)) / 1000);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

async function call(path, method = "GET") {
  const token = sessionStorage.getItem("token");
  const headers = token ? { authorization: "Bearer " + token } : {};
  // A coordinator that is frozen, or a network that has gone, refuses nothing.
  const signal = method === "GET" ? AbortSignal.timeout(8000) : undefined;
  const [response, body] = await fetch("api/" + path, { method, headers, signal })
    .then(async (response) => [response, await response.json()])
    .catch(() => Promise.reject(new Error("The coordinator is not answering.")));
  coordinatorTime = response.headers.get("date") ?? Date.now();
  if (!response.ok) throw Object.assign(new Error(body.error), { needsToken: response.headers.has("www-authenticate") });
  return body;
}

const usage = (used, cap, ariaLabel) =>
  cap > 0 ? [make("progress", { max: cap, value: used, ariaLabel }), size(used) + " of " + size(cap)] : ["none"];

/** On a narrow screen each cell stands on its own line, after its title. */
function workerRow({ id, device, draining, trouble, running, threads, residentBytes, memoryBytes, completed, failed }) {
  const row = make("tr", {},
    make("td", {}, id,
      draining && make("span", { className: "faint" }, " (draining)"),
      trouble && make("p", { className: "error" }, "Cannot take tasks: " + trouble)),
    make("td", {}, device.kind === "gpu" ? device.name : "CPU"),
    make("td", {}, running + " of " + threads),
    make("td", {}, ...usage(residentBytes, memoryBytes, "memory")),
    make("td", {}, ...usage(device.peakBytes, device.capBytes, "GPU memory")),
    make("td", { className: "count" }, count(completed)),
    make("td", { className: failed > 0 ? "count error" : "count" }, count(failed)));
  document.querySelectorAll("th").forEach((title, at) => (row.cells[at].dataset.title = title.textContent));
  return row;
}

const stageRow = ({ stage, fraction, totalRows }) =>
  make("div", { className: "stage" },
    make("span", {}, stage),
    make("progress", { value: fraction, ariaLabel: stage }),
    make("span", { className: "faint" }, Math.floor(100 * fraction) + "%", totalRows > 0 && " of " + counted(totalRows, "row")));

const plannedRow = ({ name, tasks, finishedTasks, startedAt, finishedAt }, endOfJob) =>
  make("li", {},
    make("span", {}, name),
    make("span", { className: "faint" }, (finishedTasks < tasks ? count(finishedTasks) + " of " : "") + counted(tasks, "task")),
    make("span", {}, between(startedAt, finishedAt ?? endOfJob)));

/** The report is of the last run alone, so its time and workers stand in only for a record with no course. */
function totals({ report, course, finishedAt }) {
  const workers = course ? new Set(course.stages.flatMap((stage) => stage.workers)).size : report.workers.length;
  const read = course ? course.stages.reduce((sum, stage) => sum + stage.bytesRead, 0) : report.bytesRead;
  return [
    counted(report.rows, "row") + " in " + (course ? between(course.startedAt, finishedAt) : duration(report.seconds)),
    counted(report.tasks.total, "task") + " on " + counted(workers, "worker"),
    size(read) + " read",
    report.tasks.retried > 0 && count(report.tasks.retried) + " retried",
  ];
}

function jobCard(job) {
  const { id, title, submittedAt, cancelledAt, finishedAt, starts, stages, course, report, error } = job;
  const state = cancelledAt && !finishedAt ? "cancelling" : job.state;
  const warnings = new Set([...(course?.warnings ?? []), ...(report?.warnings ?? [])]);
  const facts = [
    "Submitted " + new Date(submittedAt).toLocaleString(),
    starts > 1 && "resumed after a restart",
    ...(report ? totals(job) : []),
  ];
  const onclick = () => confirm("Cancel this job?") && call("jobs/" + id + "/cancel", "POST").then(refresh, refresh);
  return make("article", { className: "card " + state },
    make("div", { className: "heading" },
      make("h3", {}, title),
      ["queued", "running"].includes(state) && make("button", { onclick }, "Cancel"),
      make("span", { className: "state" }, state)),
    make("p", { className: "faint" }, facts.filter(Boolean).join(" · ")),
    ...stages.map(stageRow),
    course?.stages.length > 0 &&
      make("ol", { className: "plan", ariaLabel: "Stages of the plan" }, ...course.stages.map((each) => plannedRow(each, finishedAt))),
    ...[...warnings].map((warning) => make("p", { className: "warning" }, "Warning: " + warning)),
    error && make("p", { className: "error" }, error.message));
}

/** Changes only what differs, so that focus and selected text survive a refresh. */
function update(old, fresh) {
  if (old.isEqualNode(fresh) && old.jobId === fresh.jobId) return;
  const isAlike = old.hasChildNodes() && old.jobId === fresh.jobId && old.cloneNode().isEqualNode(fresh.cloneNode());
  if (isAlike) show(old, [...fresh.childNodes]);
  else old.replaceWith(fresh);
}

function show(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, at) => (old[at] ? update(old[at], child) : parent.append(child)));
  for (const extra of old.slice(children.length)) extra.remove();
}

async function refresh() {
  const [jobs, workers] = await Promise.allSettled([call("jobs"), call("workers")]);
  const failure = jobs.reason ?? workers.reason;
  const needsToken = Boolean(failure?.needsToken);
  byId("login").hidden = !needsToken;
  document.querySelector("main").hidden = needsToken;
  byId("notice").hidden = !failure || (needsToken && !sessionStorage.getItem("token"));
  const isStale = !jobs.value && shownAt !== undefined;
  document.body.classList.toggle("stale", isStale);
  byId("notice").textContent = needsToken
    ? "That is not the token."
    : failure?.message + (isStale ? " What you see is stale: it is from " + shownAt.toLocaleString() + "." : "");
  if (!jobs.value) return;
  shownAt = new Date();
  const live = workers.value ?? [];
  show(byId("jobs"), jobs.value.map((job) => Object.assign(jobCard(job), { jobId: job.id })));
  show(byId("workers"), live.map(workerRow));
  byId("no-jobs").hidden = jobs.value.length > 0;
  byId("no-workers").hidden = live.length > 0 || !workers.value;
  const running = jobs.value.filter(({ state }) => state === "running").length;
  byId("summary").textContent = (workers.value ? counted(live.length, "worker") : "workers unknown") + ", " + counted(running, "job") + " running";
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", event.target.token.value.trim().replace(/[^!-~]/g, "?"));
  refresh();
};

for (;;) {
  if (byId("login").hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, 1000));
}
`;
