import { KiB, packInOrder, sumOf } from "@millrace/core";
import type { Capacity, Job, StoredFile, StoredTable } from "@millrace/engine";
import { fileRows } from "@millrace/engine";
import { isSplittable, type TextColumn } from "@millrace/formats";
import { pieceBytes } from "../common/staging.ts";
import type { ParsedPiece, Piece } from "./parse-task.ts";
import type { TextFile } from "./sample.ts";
import { parseTask } from "./tasks.ts";
import { faultError } from "./wrapped-file.ts";

/** What opening one more file costs, in bytes of text. */
const FILE_COST = 256 * KiB;

const sizeOf = ({ file, start, end }: Piece) => (end ?? file.ref.size) - (isSplittable(file.wrapping) ? start : 0);

function planPieces(files: readonly TextFile[], capacity: Capacity): Piece[][] {
  const most = pieceBytes(
    files.map(({ ref }) => ref),
    capacity,
  );
  const pieces = files.flatMap((file) => {
    if (file.table?.names.length === 0) return [];
    const length = file.ref.size - file.dataOffset;
    const count = isSplittable(file.wrapping) ? Math.max(1, Math.ceil(length / most)) : 1;
    const startOf = (at: number) => file.dataOffset + Math.floor((length * at) / count);
    return Array.from({ length: count }, (_, at) => ({
      file,
      start: startOf(at),
      end: at + 1 < count ? startOf(at + 1) : undefined,
      isAligned: at === 0,
    }));
  });
  return packInOrder(pieces, (piece) => sizeOf(piece) + FILE_COST, most);
}

/** `line` is where the piece starts. */
function stagedFrom({ ref }: TextFile, { staged, fault }: ParsedPiece, line: number): StoredFile {
  if (fault) throw faultError(ref.uri, line + fault.linesBefore, fault.message);
  return { ...staged!, source: ref.uri };
}

/**
 * Parses text into Parquet in scratch. Each piece guesses where its first row starts, so that all can run at once. The
 * guess is then checked against where the piece before it ended, and a piece that began inside a quoted cell is redone.
 */
export async function stageText(
  job: Job,
  files: readonly TextFile[],
  columns: readonly TextColumn[],
  onEmptyRows: (count: number, firstUri: string) => void,
): Promise<StoredTable> {
  job.meter.showProgress("parse text");
  const tasks = planPieces(files, job.capacity);
  const parse = (pieces: readonly Piece[]) => job.run(parseTask, { pieces, columns }, sumOf(pieces, sizeOf));
  const running = tasks.map(parse);
  const staged: StoredFile[] = [];
  const bytes = columns.map(() => 0);
  const rows = new Map(files.map((file) => [file, 0]));
  const empty = { rows: 0, uri: "" };

  async function collect(): Promise<void> {
    let [next, line] = [0, 0];
    for (const [task, pieces] of tasks.entries()) {
      const output = await running[task];
      for (const [at, size] of output.columnBytes.entries()) bytes[at] += size;
      for (const [at, piece] of pieces.entries()) {
        const { file } = piece;
        if (piece.isAligned) [next, line] = [file.dataOffset, file.dataLine];
        if (next >= (piece.end ?? Number.MAX_SAFE_INTEGER)) continue;
        const guessed = output.pieces[at];
        const parsed =
          guessed.first === next ? guessed : (await parse([{ ...piece, start: next, isAligned: true }])).pieces[0];
        staged.push(stagedFrom(file, parsed, line));
        rows.set(file, rows.get(file)! + fileRows(parsed.staged!));
        if (parsed.emptyRows > 0) empty.uri ||= file.ref.uri;
        empty.rows += parsed.emptyRows;
        [next, line] = [parsed.next, line + parsed.lines];
      }
    }
  }

  await job.all<unknown>([...running, collect()]);
  if (empty.rows > 0) onEmptyRows(empty.rows, empty.uri);
  const total = Math.max(1, sumOf([...rows.values()], Number));
  return {
    files: staged,
    rowBytes: new Map(columns.map(({ name }, at) => [name, bytes[at] / total])),
    sourceRows: files.map((file) => rows.get(file)!),
  };
}

/** As `stageText`, but it stops soon after `wantedRows`. */
export async function stageHead(
  job: Job,
  files: readonly TextFile[],
  columns: readonly TextColumn[],
  wantedRows: number,
): Promise<StoredTable> {
  const staged: StoredFile[] = [];
  for (const file of files) {
    if (wantedRows <= 0 || file.table?.names.length === 0) continue;
    const piece = { file, start: file.dataOffset, isAligned: true, wantedRows };
    const [parsed] = (await job.run(parseTask, { pieces: [piece], columns }, 0)).pieces;
    staged.push(stagedFrom(file, parsed, file.dataLine));
    wantedRows -= fileRows(parsed.staged!);
  }
  return { files: staged, rowBytes: new Map() };
}
