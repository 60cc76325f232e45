// Digests of outputs that depend on every bit of every value, and not on where files, row groups or batches end.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import { DataType, RecordBatchReader } from "apache-arrow";
import { readParquet } from "parquet-wasm/node";

/** Running checksums, by name. */
class Checksums extends Map {
  add(name, bytes) {
    if (bytes.length > 0) this.set(name, crc32(bytes, this.get(name) ?? 0));
  }
}

/** Calls `visit` for each run of rows that are all present. */
function eachPresentRun(data, start, end, sums, name, visit) {
  const valid = new Uint8Array(end - start).fill(1);
  if (data.nullCount > 0) for (let row = start; row < end; row++) valid[row - start] = data.getValid(row);
  sums.add(`${name} validity`, valid);
  for (let from = valid.indexOf(1); from >= 0; ) {
    const to = valid.indexOf(0, from);
    visit(start + from, to < 0 ? end : start + to);
    from = to < 0 ? -1 : valid.indexOf(1, to);
  }
}

function addRows(data, start, end, sums, name) {
  const { type, values, valueOffsets: offsets, children, stride } = data;
  if (DataType.isNull(type)) return sums.add(name, new Uint8Array(end - start));
  eachPresentRun(data, start, end, sums, name, (from, to) => {
    let [first, last] = [from * stride, to * stride];
    if (offsets) {
      sums.add(
        `${name} lengths`,
        new Int32Array(to - from).map((_, at) => offsets[from + at + 1] - offsets[from + at]),
      );
      [first, last] = [offsets[from], offsets[to]];
    }
    for (const [at, child] of children.entries()) addRows(child, first, last, sums, `${name}.${at}`);
    if (DataType.isBool(type))
      sums.add(
        name,
        new Uint8Array(to - from).map((_, at) => (values[(from + at) >> 3] >> ((from + at) & 7)) & 1),
      );
    else if (children.length === 0) sums.add(name, values.subarray(first, last));
  });
}

const sha = (parts) => parts.reduce((hash, part) => hash.update(part), createHash("sha1")).digest("hex");

/** The files of an output: a folder of Parquet, or one file of any other kind. */
function filesOf(path) {
  if (statSync(path).isFile()) return [""];
  return readdirSync(path, { recursive: true })
    .filter((name) => name.endsWith(".parquet"))
    .sort();
}

const bytesDigest = (path) => sha(filesOf(path).flatMap((name) => [name, readFileSync(join(path, name))]));

function valuesDigest(path) {
  const sums = new Checksums();
  for (const name of filesOf(path)) {
    const bytes = readFileSync(join(path, name));
    for (const batch of RecordBatchReader.from(name ? readParquet(bytes).intoIPCStream() : bytes))
      for (const [at, field] of batch.schema.fields.entries())
        addRows(batch.data.children[at], 0, batch.numRows, sums, `${dirname(name)} ${at} ${field}`);
  }
  return sha([JSON.stringify([...sums].sort())]);
}

/** Whether two folders of Parquet, Arrow streams or pages hold the same. */
export const sameOutput = (a, b) =>
  bytesDigest(a) === bytesDigest(b) || (!a.endsWith(".html") && valuesDigest(a) === valuesDigest(b));
