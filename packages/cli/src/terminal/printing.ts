import type { StageReport } from "@millrace/api";
import { formatCount, formatSize, printable } from "@millrace/core";
import type { Report } from "@millrace/engine";

export const counted = (count: number, noun: string): string =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Progress and messages go to stderr, which leaves stdout for results. */
export function printMessage(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

export function printWarnings(warnings: readonly string[]): void {
  for (const warning of warnings) printMessage(`warning: ${warning}`);
}

export function printResult(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

export function printJson(value: unknown): void {
  process.stdout.write(
    `${JSON.stringify(value, (_key, item: unknown) => (typeof item === "bigint" ? String(item) : item), 2)}\n`,
  );
}

/** Columns of text, padded to line up. */
export function formatTable(rows: readonly (readonly string[])[]): string {
  const widths = rows[0].map((_, at) => rows.reduce((widest, row) => Math.max(widest, row[at].length), 0));
  return rows
    .map((row) =>
      row
        .map((cell, at) => cell.padEnd(widths[at]))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

function formatStages(stages: readonly StageReport[]): string {
  const rows = stages.map(({ name, seconds, tasks, taskSeconds, longestTaskSeconds, bytesRead, spilledBytes }) => [
    name,
    `${seconds.toFixed(2)} s`,
    formatCount(tasks),
    ...[taskSeconds, longestTaskSeconds].map((time) => `${time.toFixed(2)} s`),
    ...[bytesRead, spilledBytes].map(formatSize),
  ]);
  return formatTable([["Stage", "Time", "Tasks", "Task time", "Longest task", "Read", "Spilled"], ...rows]);
}

export interface ReportStyle {
  readonly json?: boolean;
  readonly verbose?: boolean;
}

/** Ends a job's output. `done` says what was done, such as "Wrote". */
export function printReport(report: Report, done: string, { json, verbose }: ReportStyle): void {
  printWarnings(report.warnings);
  if (report.deviceChoice) printMessage(report.deviceChoice);
  if (verbose) printMessage(formatStages(report.stages));
  const { rows, seconds, peakMemoryBytes, spilledBytes, tasks, device } = report;
  const notes = [
    `peak memory ${formatSize(peakMemoryBytes)}`,
    ...(spilledBytes > 0 ? [`${formatSize(spilledBytes)} spilled`] : []),
    ...(tasks.reused > 0 ? [`${tasks.reused} of ${tasks.total} tasks reused`] : []),
    ...(device.kind === "gpu" ? [`on ${device.name}`] : []),
  ];
  printMessage(`${done} ${counted(rows, "row")} in ${seconds.toFixed(2)} s (${notes.join(", ")}).`);
  if (report.targetEncoding) {
    const { outOfFoldRows, allFoldsRows } = report.targetEncoding;
    printMessage(
      `TargetEncoding: ${formatCount(outOfFoldRows)} rows of the fit's files out of fold, ${formatCount(allFoldsRows)} other rows with all folds.`,
    );
  }
  if (json) printJson(report);
}
