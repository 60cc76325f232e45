import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const SPEC = `branches:
  - { columns: [C1..C4], ops: [{ op: Categorify }] }
  - { columns: [I1..I4], ops: [{ op: FillMissing }, { op: Clip, minValue: 0 }, { op: Normalize }] }
  - columns: [label]
`;

/** Runs a small job and keeps the code that V8 compiled for it, which halves the time that a thread takes to start. */
export function recordCodeCache(root) {
  const folder = mkdtempSync(join(tmpdir(), "millrace-build-"));
  // The builder's own settings, such as a cluster's address, are not meant for this job.
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("MILLRACE_")));
  const millrace = (args, NODE_OPTIONS = "") =>
    execFileSync(process.execPath, [join(root, "bin/millrace.js"), ...args, "--threads", "1"], {
      cwd: folder,
      env: { ...env, NODE_OPTIONS, TMPDIR: folder },
      stdio: "pipe",
    });
  try {
    writeFileSync(join(folder, "spec.yaml"), SPEC);
    millrace(["generate", "--rows", "2000", "--out", "clicks"]);
    millrace(
      ["run", "clicks", "--workflow", "spec.yaml", "--out", "out", "--save", "workflow"],
      `--require ${JSON.stringify(join(root, "scripts/bundle/record-cache.cjs"))}`,
    );
  } catch (error) {
    console.warn(`Millrace will start more slowly, since its warm-up job failed: ${error.stderr ?? error}`);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
