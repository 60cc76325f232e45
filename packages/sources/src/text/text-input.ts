import { plainColumn, quote, usageError } from "@millrace/core";
import type { TableSource } from "@millrace/engine";
import type { ObjectInfo, ObjectStore } from "@millrace/storage";
import { aliasesOf, renameWarnings } from "../common/match-names.ts";
import { type ReadOptions, refuseUnused } from "../common/options.ts";
import { absenceWarning } from "../common/schema-merger.ts";
import { StagedTables } from "../common/staging.ts";
import { chooseColumns, type Fitted } from "./columns.ts";
import { type TextFile, TextSample } from "./sample.ts";
import { stageHead, stageText } from "./stage-text.ts";

/** More rows than this are better parsed in parallel. */
const MOST_HEAD_ROWS = 1_000_000;

/** What the variants of one opened input share. */
interface Opened {
  readonly sample: TextSample;
  readonly options: ReadOptions;
  readonly staged: StagedTables;
  /** What parsing has come across. */
  readonly findings: Set<string>;
}

function layoutWarnings({ notes, delimited }: TextSample, files: readonly TextFile[]): string[] {
  const warnings = [...notes].map(
    ([note, [uri, ...more]]) => `${uri}${more.length > 0 ? ` (and ${more.length} more)` : ""}: ${note}`,
  );
  const { totals } = delimited;
  if (totals)
    warnings.push(
      `${totals.place}: the last row is marked ${quote(totals.text)}, and is read as data. If it adds up the others, remove it, or drop it with a Filter in "before".`,
    );
  const headed = files.flatMap(({ table }) => (table?.names.length ? [new Set(table.names)] : []));
  for (const name of delimited.profiles.keys()) {
    const present = headed.filter((names) => names.has(name)).length;
    if (present < headed.length) warnings.push(absenceWarning(name, present, headed.length));
  }
  return warnings;
}

function textInput(opened: Opened, files: readonly TextFile[], fitted: Fitted): TableSource {
  const { sample, options, staged, findings } = opened;
  const chosen = chooseColumns(sample, options, fitted);
  const columns = chosen.map(({ name, type, notation, isGuessed, isKey }) => ({
    name,
    type,
    notation,
    isGuessed,
    isKey,
    aliases: aliasesOf(sample.renames, name),
  }));
  const identity = [files, columns.map(({ name, type, notation }) => [name, type, notation])];
  const warnings = [
    ...renameWarnings(sample.renames),
    ...layoutWarnings(sample, files),
    ...chosen.flatMap(({ warning }) => warning ?? []),
  ];
  const noteEmptyRows = (count: number, uri: string) => {
    if (options.emptyRows) return;
    findings.add(
      `Rows of nothing but delimiters were read as rows of nulls: ${count}, the first in ${uri}. Pass --empty-rows skip if they are a spreadsheet's blank rows, or --empty-rows keep.`,
    );
  };
  return {
    // The notation is saved with the workflow's input schema, and comes back through `readAs`.
    schema: columns.map(({ notation, ...field }) => ({
      ...plainColumn(field),
      ...(notation && { notation }),
      ...(files[0]?.table && { isDelimited: true }),
    })),
    files: files.map(({ ref }) => ref),
    identity,
    get warnings() {
      return [...warnings, ...findings];
    },
    readAs: (schema) => textInput(opened, files, new Map(schema.map((column) => [column.name, column]))),
    only: (keep) =>
      textInput(
        opened,
        files.filter(({ ref }) => keep(ref)),
        fitted,
      ),
    counterexample(name, type) {
      const cell = sample.delimited.profiles.get(name)?.counterexample(type);
      return cell && `${quote(cell.text.slice(0, 60))} at ${cell.place}`;
    },
    conversion: "parse text",
    async materialize(job, wantedRows) {
      // Not raised at open, since a fitted workflow may yet settle it.
      const doubt = chosen.find((column) => column.doubt)?.doubt;
      if (doubt) throw usageError(doubt);
      if (wantedRows !== undefined && wantedRows <= MOST_HEAD_ROWS) return stageHead(job, files, columns, wantedRows);
      return staged.get(job, identity, () => stageText(job, files, columns, noteEmptyRows));
    },
  };
}

/** CSV, TSV or JSON Lines. It guesses the layout and the types now, from a sample, and parses when a job stages it. */
export async function openText(
  store: ObjectStore,
  refs: readonly ObjectInfo[],
  options: ReadOptions,
): Promise<TableSource> {
  const sample = await TextSample.take(store, refs, options);
  if (!sample.files[0].table)
    refuseUnused(options, ["nulls", "types", "dateOrder", "encoding", "skipRows"], `${refs[0].uri} is JSON Lines`);
  const input = textInput(
    { sample, options, staged: new StagedTables(), findings: new Set() },
    sample.files,
    new Map(),
  );
  if (input.schema.length === 0)
    throw usageError(`${refs[0].uri} is empty: it has no header and no rows. Check the path.`);
  return input;
}
