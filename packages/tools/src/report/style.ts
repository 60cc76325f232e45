export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --ink: #1b2433; --muted: #5f6b7d; --line: #dfe3ea; --tint: #e6effd;
  --baseline: #9aa7ba; --new: #2563eb; --drift: #b93815; --drift-tint: #fdeee8; --calm: #13795b;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11151c; --card: #1a202b; --ink: #e6eaf1; --muted: #98a3b5; --line: #2d3646; --tint: #1e3054;
    --baseline: #6b788d; --new: #6ea2ff; --drift: #ff9770; --drift-tint: #3a2119; --calm: #5ad1a5;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); font: 14px/1.45 system-ui, sans-serif; }
main { max-width: 1200px; margin: auto; padding: 40px 24px; font-variant-numeric: tabular-nums; }
h1 { margin: 4px 0; font-size: 30px; letter-spacing: -0.02em; }
h2 { margin: 36px 0 12px; font-size: 18px; }
h3 { margin: 0; font-size: 16px; }
h1, h3, p, td { overflow-wrap: anywhere; }
p { margin: 0; }
a { color: inherit; }
.muted, figcaption, dt, th, footer { color: var(--muted); font-weight: normal; }
.brand { color: var(--new); font-size: 12px; font-weight: 700; letter-spacing: 0.1em; text-transform: uppercase; }
.panel { padding: 16px 18px; border: 1px solid var(--line); border-radius: 12px; background: var(--card); }
.tiles, .cards { display: grid; gap: 14px; }
.tiles { margin: 24px 0 0; grid-template-columns: repeat(auto-fit, minmax(160px, 1fr)); }
.tiles dd { font-size: 26px; font-weight: 650; }
.cards { grid-template-columns: repeat(auto-fill, minmax(min(330px, 100%), 1fr)); }
.graph { overflow-x: auto; }
.graph svg { display: block; margin: auto; font: 12px ui-monospace, "DejaVu Sans Mono", monospace; }
.graph .narrow { display: none; max-width: 100%; height: auto; }
.graph path { fill: none; stroke: var(--baseline); stroke-width: 1.5; }
.graph polygon { fill: var(--baseline); }
.graph rect { fill: var(--tint); stroke: var(--line); }
.graph text { fill: var(--ink); }
.graph .heading { font-weight: 700; }
.graph .operator { fill: var(--new); font-weight: 700; }
.graph .detail { fill: var(--muted); }
.graph .data rect { fill: var(--ink); }
.graph .data text { fill: var(--card); }
.warning { margin-top: 10px; padding: 8px 12px; border-radius: 8px; background: var(--drift-tint); }
.note { margin-top: 8px; color: var(--muted); font-size: 12px; }
.calm { color: var(--calm); }
.drift { color: var(--drift); }
article { break-inside: avoid; }
article.drifted, article:target { border-color: var(--drift); }
article header { display: flex; align-items: baseline; gap: 8px; }
.badge { margin-left: auto; padding: 1px 10px; border-radius: 10px; background: var(--drift-tint); font-size: 12px; }
article dl { display: grid; grid-template-columns: 1fr 1fr; gap: 4px 12px; margin: 10px 0; }
dt, figcaption, th { font-size: 12px; }
dd { margin: 0; font-weight: 600; }
dd .muted { font-size: 12px; }
figure { margin: 12px 0 0; }
figure svg { width: 100%; color: var(--muted); }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 6px 12px 6px 0; text-align: left; }
.checks tbody tr { border-top: 1px solid var(--line); }
.values { table-layout: fixed; font-size: 12px; }
.values td { padding: 2px 0; white-space: nowrap; overflow: hidden; text-overflow: ellipsis; }
.values td:first-child { padding-right: 8px; font-family: ui-monospace, monospace; }
.values .bars { width: 22%; }
.values .share { width: 54px; text-align: right; }
.quantiles { margin-top: 6px; font-size: 12px; }
.quantiles tr { display: flex; flex-wrap: wrap; justify-content: end; }
.quantiles th { flex: 1; padding: 0; }
.quantiles td { min-width: 38%; padding: 0 0 0 8px; text-align: right; white-space: nowrap; }
.in-new { color: var(--new); }
.checks td:nth-child(n + 3) { white-space: nowrap; }
.bar { height: 5px; margin: 1px 0; border-radius: 3px; }
.key { display: inline-block; width: 10px; height: 10px; margin: 0 6px 0 16px; border-radius: 3px; }
h2 small { font-size: 13px; white-space: nowrap; }
.baseline { background: var(--baseline); }
.new { background: var(--new); }
footer { margin-top: 32px; font-size: 12px; }
footer p { margin-top: 6px; }
@media (width < 600px) {
  main { padding: 24px 12px; }
  .panel { padding: 14px; }
  .tiles { grid-template-columns: 1fr 1fr; }
  .tiles dd { font-size: 20px; }
  .checks { font-size: 12px; }
  .checks th, .checks td { padding-right: 8px; }
  .checks .muted { display: block; }
}
`;
