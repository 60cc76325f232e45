import { chromium } from "playwright-core";
import { onTestFinished } from "vitest";
import { canRun, findProgram, required } from "./programs.js";

const executable = findProgram(process.env.CHROMIUM || "chromium", "chromium-browser", "google-chrome");

export const hasBrowser = canRun(executable);

/** Headless Chromium, in which no name resolves: pages can reach files and loopback only. The caller closes it. */
export const launchBrowser = () =>
  chromium.launch({
    executablePath: required(executable, "Chromium", "install-browser.sh"),
    args: ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"],
  });

/** A blank page that is closed after the test. `errors` collects its uncaught exceptions and console errors. */
export async function openPage(options = {}) {
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  return { page, errors };
}
