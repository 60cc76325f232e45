/** Runs in the browser. Names come from data, so they only ever become text nodes. */
export const PAGE_SCRIPT = `
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => count(number) + " " + noun + (number === 1 ? "" : "s");
const size = (bytes) => (bytes < 2 ** 30 ? Math.round(bytes / 2 ** 20) + " MiB" : (bytes / 2 ** 30).toFixed(1) + " GiB");

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

async function call(path, method = "GET") {
  const token = sessionStorage.getItem("token");
  const response = await fetch("api/" + path, { method, headers: token ? { authorization: "Bearer " + token } : {} });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { needsToken: response.headers.has("www-authenticate") });
  return body;
}

const usage = (used, cap, ariaLabel) =>
  cap > 0 ? [make("progress", { max: cap, value: used, ariaLabel }), size(used) + " of " + size(cap)] : ["none"];

const workerRow = ({ id, device, draining, running, threads, residentBytes, memoryBytes, completed, failed }) =>
  make("tr", {},
    make("td", {}, id, draining && make("span", { className: "faint" }, " (draining)")),
    make("td", {}, device.kind === "gpu" ? device.name : "CPU"),
    make("td", {}, running + " of " + threads),
    make("td", {}, ...usage(residentBytes, memoryBytes, "memory")),
    make("td", {}, ...usage(device.peakBytes, device.capBytes, "GPU memory")),
    make("td", { className: "count" }, count(completed)),
    make("td", { className: failed > 0 ? "count error" : "count" }, count(failed)));

const stageRow = ({ stage, fraction, totalRows }) =>
  make("div", { className: "stage" },
    make("span", {}, stage),
    make("progress", { value: fraction, ariaLabel: stage }),
    make("span", { className: "faint" }, Math.floor(100 * fraction) + "%", totalRows > 0 && " of " + counted(totalRows, "row")));

function jobCard({ id, title, state, submittedAt, starts, stages, report, error }) {
  const facts = [
    "Submitted " + new Date(submittedAt).toLocaleString(),
    starts > 1 && "resumed after a restart",
    report && counted(report.rows, "row") + " in " + report.seconds.toFixed(1) + " s",
    report && counted(report.tasks.total, "task") + " on " + counted(report.workers.length, "worker"),
    report?.tasks.retried > 0 && count(report.tasks.retried) + " retried",
  ];
  const onclick = () => confirm("Cancel this job?") && call("jobs/" + id + "/cancel", "POST").then(refresh, refresh);
  return make("article", { className: "card " + state },
    make("div", { className: "heading" },
      make("h3", {}, title),
      ["queued", "running"].includes(state) && make("button", { onclick }, "Cancel"),
      make("span", { className: "state" }, state)),
    make("p", { className: "faint" }, facts.filter(Boolean).join(" · ")),
    ...stages.map(stageRow),
    ...(report?.warnings ?? []).map((warning) => make("p", {}, "Warning: " + warning)),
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
  byId("notice").textContent = needsToken
    ? "That is not the token."
    : failure instanceof TypeError ? "The coordinator is not answering." : failure?.message;
  if (!jobs.value) return;
  const live = workers.value ?? [];
  show(byId("jobs"), jobs.value.map((job) => Object.assign(jobCard(job), { jobId: job.id })));
  show(byId("workers"), live.map(workerRow));
  byId("no-jobs").hidden = jobs.value.length > 0;
  byId("no-workers").hidden = live.length > 0 || !workers.value;
  const running = jobs.value.filter(({ state }) => state === "running").length;
  byId("summary").textContent = counted(live.length, "worker") + ", " + counted(running, "job") + " running";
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
