import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { tableToIPC } from "apache-arrow";
import { Compression, Table, WriterPropertiesBuilder, WriterVersion, writeParquet } from "parquet-wasm/node";
import { onTestFinished } from "vitest";

export const repository = fileURLToPath(new URL("../..", import.meta.url));
export const fixture = (...path) => join(repository, "test/fixtures", ...path);

/** Public data, which is not part of the repository. Tests that read it are skipped where it is absent. */
export const publicData = (...path) => join(repository, "../shared/data", ...path);
export const hasPublicData = existsSync(publicData());

/** A new folder that is removed after the test, as a function from names to paths in it. */
export function workspace() {
  const folder = mkdtempSync(join(tmpdir(), "millrace-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return (...names) => join(folder, ...names);
}

/** Writes an Arrow table with parquet-wasm, which allows row groups and pages of any size. */
export function writeArrow(
  path,
  table,
  { groupRows, pageBytes, dictionaryBytes, compression = "SNAPPY", version = "V1" } = {},
) {
  let properties = new WriterPropertiesBuilder()
    .setCompression(Compression[compression])
    .setWriterVersion(WriterVersion[version]);
  if (groupRows) properties = properties.setMaxRowGroupSize(groupRows);
  if (pageBytes) properties = properties.setDataPageSizeLimit(pageBytes).setWriteBatchSize(16);
  if (dictionaryBytes === 0) properties = properties.setDictionaryEnabled(false);
  else if (dictionaryBytes) properties = properties.setDictionaryPageSizeLimit(dictionaryBytes);
  writeFileSync(path, writeParquet(Table.fromIPCStream(tableToIPC(table, "stream")), properties.build()));
  return path;
}
