// Running jobs and comparing their files, for scripts as well as tests.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { listAll, readBytes, storage } from "@millrace/storage";
import { cli } from "./cli.js";

/** Runs a command that must succeed, and gives what it printed. */
export async function runCli(args, options) {
  const { status, stdout, stderr } = await cli(args, options);
  assert.equal(status, 0, `millrace ${args[0]} failed: ${stderr}`);
  return stdout;
}

/** The SHA-256 of each Parquet file under a folder or a bucket's prefix, by its path there. It must have some. */
export async function digestsUnder(folder) {
  const digests = {};
  for (const { uri } of await listAll(storage, folder)) {
    if (!uri.endsWith(".parquet")) continue;
    digests[uri.slice(folder.length + 1)] = createHash("sha256")
      .update(await readBytes(storage, uri))
      .digest("hex");
  }
  assert.notDeepEqual(digests, {}, `${folder} holds no Parquet file`);
  return digests;
}
