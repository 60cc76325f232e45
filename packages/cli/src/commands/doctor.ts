import { tmpdir } from "node:os";
import { loadRegistry, resolveSettings } from "@millrace/engine";
import { resolveUri } from "@millrace/storage";
import type { Command } from "commander";
import { examine, type Finding, ok } from "../doctor/finding.ts";
import { checkGpus, checkMemory, checkNode } from "../doctor/machine.ts";
import { checkRedis, checkScratch, checkStorage } from "../doctor/services.ts";
import { addMachineFlags, executionOptions, type ResourceFlags, resourceOption } from "../flags/resources.ts";
import { printJson, printResult } from "../terminal/printing.ts";

interface Flags extends ResourceFlags {
  readonly json?: boolean;
}

async function* findingsFor(locations: readonly string[], { redis, ...flags }: Flags): AsyncGenerator<Finding> {
  const settings = resolveSettings(executionOptions(flags));
  yield examine("Node", checkNode, "Install Node 20.19 or later, on a processor with SSE4.1 or NEON.");
  yield examine("Memory", () => checkMemory(settings));
  const scratch = settings.scratch ?? resolveUri(tmpdir());
  yield examine("Scratch", () => checkScratch(scratch), "Point --scratch at a place that this user may write to.");
  yield* await checkGpus(settings.device);
  for (const file of settings.plugins)
    yield examine(
      "Plugin",
      () => loadRegistry([file]).then(() => ok(`${file} loads`)),
      "Correct the module or its path.",
    );
  if (redis !== undefined) yield examine("Redis", () => checkRedis(redis, settings.device));
  for (const location of locations)
    yield examine("Storage", () => checkStorage(resolveUri(location)), "Check that it exists, and the credentials.");
}

function printFinding({ status, subject, detail, remedy }: Finding): void {
  printResult(`${status.padEnd(8)} ${subject.padEnd(10)} ${detail}`);
  if (remedy) printResult(`${"".padEnd(19)} ${remedy}`);
}

export function doctor(program: Command): Command {
  const command = program
    .command("doctor")
    .description("check this machine, its GPUs, and the Redis and storage that are given")
    .argument("[location...]", "files, folders, globs or URIs that jobs will read")
    .option("--json", "print the findings as JSON")
    .addHelpText("after", "\nExample:\n  millrace doctor s3://clicks/train --device gpu --redis redis://queue:6379");
  return addMachineFlags(command)
    .addOption(resourceOption("--scratch <dir|uri>", "the scratch space to check (default: the temporary folder)"))
    .addOption(resourceOption("--redis <url>", "the Redis to check"))
    .action(async (locations: string[], flags: Flags) => {
      const findings: Finding[] = [];
      for await (const finding of findingsFor(locations, flags)) {
        findings.push(finding);
        if (!flags.json) printFinding(finding);
      }
      if (flags.json) printJson(findings);
      if (findings.some(({ status }) => status === "failed")) process.exitCode = 1;
    });
}
