import { sumOf } from "@millrace/core";
import { outputSlots } from "@millrace/ops";
import { encodeTask } from "../../exec/output/encode-task.ts";
import type { Piece } from "../../exec/output/pieces.ts";
import { partName } from "../../table/parquet-sink.ts";
import { rowsOf, type StoredFile, tableRows } from "../../table/stored-table.ts";
import { type EncodeShare, splitEncoding } from "./split-encoding.ts";
import { plannedTask, type StageContext, type StageCutter } from "./stage-work.ts";

async function prepare({ workflow, capacity, inputs, share }: StageContext) {
  const table = inputs[0].table!;
  const split = inputs[1]?.split ?? splitEncoding(workflow.program, table, capacity);
  const sizeOf = ({ lanes, parts }: EncodeShare) => ({
    rows: sumOf(parts, (part) => sumOf(split.parts[part], rowsOf)),
    columns: lanes.flat().length,
  });
  const shareWorkflow = () => share({ table, slots: outputSlots(workflow.program) });
  return { ...split, split, table, sizeOf, shareWorkflow, onlyJoins: split.fileTasks[0].lanes.length === 0 };
}

export const encodeColumnsStage: StageCutter<"encode-columns"> = async ({ output: { compression } }, context) => {
  const { table, split, parts, pieceTasks, sizeOf, shareWorkflow, onlyJoins } = await prepare(context);
  const workflow = pieceTasks.length > 0 ? await shareWorkflow() : "";
  const pieces: Piece[][] = parts.map(() => []);
  const tasks = pieceTasks.map((task) => {
    const { lanes } = task;
    const files = task.parts.map((part) => ({ groups: parts[part] }));
    const { rows, columns } = sizeOf(task);
    return plannedTask(
      encodeTask,
      { workflow, lanes, files, compression },
      { rows, columns, weight: rows * columns },
      (written) => {
        for (const [at, { ref }] of written.entries()) pieces[task.parts[at]].push({ ref, columns: lanes.flat() });
      },
    );
  });
  return {
    tasks,
    rows: tableRows(table),
    progress: onlyJoins ? "transform" : undefined,
    result: () => ({ pieces, split }),
  };
};

export const encodeStage: StageCutter<"encode"> = async ({ output: { folder, compression } }, context) => {
  const { table, parts, pieceTasks, fileTasks, sizeOf, shareWorkflow, onlyJoins } = await prepare(context);
  const workflow = await shareWorkflow();
  const { pieces } = context.inputs[1];
  const written: StoredFile[] = [];
  const tasks = fileTasks.map((task) => {
    const files = task.parts.map((part) => ({
      groups: parts[part],
      uri: `${folder}/${partName(part, parts.length)}`,
      pieces: pieces?.[part],
    }));
    const { rows, columns } = sizeOf(task);
    const size = { rows, columns, weight: rows * (columns + Number(pieceTasks.length > 0)) };
    return plannedTask(
      encodeTask,
      { workflow, lanes: task.lanes, files, compression },
      size,
      (some) => void written.push(...some),
    );
  });
  const result = () => ({ files: written, table: { files: written, rowBytes: table.rowBytes } });
  return { tasks, rows: tableRows(table), progress: onlyJoins ? "join columns" : undefined, result };
};
