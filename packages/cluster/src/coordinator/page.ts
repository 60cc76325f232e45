export const PAGE_HTML = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Millrace cluster</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="page.css">
<script type="module" src="page.js"></script>
<header><h1>Millrace</h1><p id="summary"></p></header>
<p id="notice" class="error" role="alert" hidden></p>
<form id="login" hidden>
  <label>Token <input type="password" name="token" autocomplete="current-password" required></label>
  <button>Sign in</button>
</form>
<main hidden>
  <h2>Workers</h2>
  <div class="card scrolling">
    <table>
      <thead><tr><th>Name<th>Device<th>Busy threads<th>Memory<th>GPU memory, peak<th class="count">Tasks done<th class="count">Failed</thead>
      <tbody id="workers"></tbody>
    </table>
    <p id="no-workers" class="faint">None. Start one with <code>millrace worker --redis URL --allow PREFIX</code>.</p>
  </div>
  <h2>Jobs</h2>
  <p id="no-jobs" class="card faint">None. Submit one with <code>POST /api/jobs</code>.</p>
  <div id="jobs"></div>
</main>
</html>`;

export const PAGE_STYLE = `
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --line: #dde1e6; --faint: #5b6470;
  --running: #1d64d8; --succeeded: #17753c; --failed: #bf2626; }
@media (prefers-color-scheme: dark) { :root { --page: #14171b; --card: #1d2127; --line: #343a43; --faint: #9aa4b1;
  --running: #6aa5ff; --succeeded: #55c583; --failed: #ff8585; } }
[hidden] { display: none !important; }
body { max-width: 68rem; margin: 0 auto; padding: 1.5rem 1rem; background: var(--page); font: 15px/1.5 system-ui, sans-serif; }
header, .heading { display: flex; align-items: baseline; gap: 0.75rem; }
h1 { margin: 0; font-size: 1.5rem; }
h2 { margin: 1.5rem 0 0.5rem; font-size: 1.1rem; }
h3 { flex: 1; margin: 0; font-size: 1rem; overflow-wrap: anywhere; }
p { margin: 0.25rem 0; overflow-wrap: anywhere; }
#summary, .faint, th { color: var(--faint); }
.card { margin-bottom: 0.6rem; padding: 0.75rem 1rem; border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
.scrolling { max-height: 24rem; overflow: auto; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 0.3rem 1rem 0.3rem 0; text-align: left; white-space: nowrap; }
td:nth-child(-n + 2) { min-width: 6rem; white-space: normal; overflow-wrap: anywhere; }
th { font-size: 0.85rem; font-weight: 500; }
td { border-top: 1px solid var(--line); }
td, .stage, .plan { font-variant-numeric: tabular-nums; }
.count { text-align: right; }
.stage { display: grid; grid-template-columns: 8rem 1fr minmax(3rem, 15rem); align-items: center; gap: 0.75rem; }
.plan { margin: 0.5rem 0; padding: 0; font-size: 0.9rem; }
.plan li { display: grid; grid-template-columns: 1fr auto 4.5rem; gap: 0.75rem; border-top: 1px solid var(--line); overflow-wrap: anywhere; }
.plan li > :last-child { text-align: right; }
.warning { padding-left: 0.6rem; border-left: 3px solid #d08a00; }
.stale main, .stale #summary { opacity: 0.55; filter: grayscale(1); }
#notice { position: sticky; top: 0; z-index: 1; padding: 0.4rem 0; background: var(--page); }
progress { width: 100%; height: 0.5rem; appearance: none; border: 0; border-radius: 4px; overflow: hidden; background: var(--line); }
td progress { width: 5rem; margin-right: 0.5rem; vertical-align: middle; }
::-webkit-progress-bar { background: var(--line); }
::-webkit-progress-value { background: var(--tone, var(--running)); }
::-moz-progress-bar { background: var(--tone, var(--running)); }
.queued, .cancelling, .cancelled { --tone: var(--faint); }
.running { --tone: var(--running); }
.succeeded { --tone: var(--succeeded); }
.failed { --tone: var(--failed); }
.state { padding: 0 0.6rem; border: 1px solid; border-radius: 1rem; color: var(--tone); font-size: 0.85rem; }
.error { color: var(--failed); white-space: pre-wrap; }
form { margin-top: 1rem; }
button, input { padding: 0.15rem 0.7rem; font: inherit; }
@media (max-width: 52rem) {
  header, .heading { flex-wrap: wrap; }
  h3 { flex-basis: 100%; }
  thead { display: none; }
  table, tbody, tr { display: block; }
  tr + tr { margin-top: 0.5rem; padding-top: 0.5rem; border-top: 1px solid var(--line); }
  td, td.count { display: block; position: relative; padding: 0 0 0 9rem; border: 0; text-align: left; white-space: normal; }
  td::before { content: attr(data-title); position: absolute; left: 0; color: var(--faint); font-size: 0.85rem; line-height: 1.75; }
  td progress { display: none; }
  .stage { grid-template-columns: 5rem 1fr auto; }
  .scrolling { max-height: none; }
}
`;
