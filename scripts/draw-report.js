// Makes docs/images/report.png again, from generated data. Build first. It needs Chromium: see install-browser.sh.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const root = fileURLToPath(new URL("..", import.meta.url));
const folder = mkdtempSync(join(tmpdir(), "millrace-report-"));
const millrace = (...args) =>
  execFileSync(process.execPath, [join(root, "bin/millrace.js"), ...args], { cwd: folder, stdio: "inherit" });

const branches = [
  { columns: ["I1..I13"], ops: [{ op: "FillMissing" }, { op: "Clip", minValue: 0 }, { op: "Normalize" }] },
  { columns: ["C1..C26"], ops: [{ op: "Categorify" }] },
];

try {
  writeFileSync(join(folder, "spec.json"), JSON.stringify({ branches }));
  millrace("generate", "--rows", "30000", "--out", "train");
  millrace("generate", "--rows", "20000", "--seed", "1", "--out", "day_24");
  millrace("fit", "train", "--workflow", "spec.json", "--save", "clicks");
  // Leaving out most rows with a small I2 makes that column drift.
  const where = "I2 > 300 OR I5 % 3 = 0 OR I5 IS NULL";
  millrace("report", "day_24", "--where", where, "--workflow", "clicks", "--out", "report.html");

  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
  try {
    const page = await browser.newPage({ viewport: { width: 1100, height: 900 } });
    await page.goto(pathToFileURL(join(folder, "report.html")).href);
    const { y, height } = await page.locator("article").first().boundingBox();
    const clip = { x: 0, y: 20, width: 1100, height: y + height - 12 };
    await page.screenshot({ path: join(root, "docs/images/report.png"), fullPage: true, clip });
  } finally {
    await browser.close();
  }
} finally {
  rmSync(folder, { recursive: true });
}
