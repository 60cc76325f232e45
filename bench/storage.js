// The Criteo job from S3 to S3, through a link with a real store's latency, beside the same job on disk.
// Usage: npm run bench:storage -- [--rounds N] [--against CHECKOUT] [--trace] [CASE...]
// CHECKOUT is another built checkout to compare with. --trace lists each request.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { listAll, readBytes, storage, writeObject } from "@millrace/storage";
import { startMinio } from "../test/support/servers.js";
import { CRITEO_SPEC, cachedFile, criteoFile, peerScript } from "./support/criteo-data.js";
import {
  benchPath,
  bestInTurn,
  chosenCases,
  figures,
  freshPath,
  measure,
  millraceIn,
  printMachine,
  printTable,
  repository,
  verdict,
} from "./support/measure.js";
import { startSlowLink } from "./support/slow-link.js";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "1" }, against: { type: "string" }, trace: { type: "boolean" } },
});

const CASES = {
  one: { about: "4M rows in one file", input: () => criteoFile(4_000_000) },
  many: {
    about: "1M rows in 100 files",
    input: () => cachedFile("criteo-100-files", "many_files.py", criteoFile(4_000_000), 100, 10_000),
    mostRequests: 700,
  },
  tiny: { about: "1,000 rows", input: () => criteoFile(1000) },
};

const runIn = (checkout, input, out, env) => {
  const args = ["run", input, "--workflow", CRITEO_SPEC, "--out", `${out}/rows`, "--save", `${out}/workflow`];
  return measure(millraceIn(checkout, ...args), { env });
};

async function upload(input, folder) {
  const single = await storage.stat(input);
  for (const { uri } of single ? [single] : await listAll(storage, input))
    await writeObject(storage, `${folder}/${basename(uri)}`, (writer) => writer.write([readFileSync(uri)]));
}

async function checkOutput(folder) {
  const copy = freshPath("out-downloaded");
  mkdirSync(copy);
  for (const { uri } of await listAll(storage, folder))
    if (uri.endsWith(".parquet")) writeFileSync(join(copy, basename(uri)), await readBytes(storage, uri));
  await measure(peerScript("compare.py", benchPath("out-disk", "rows"), copy));
}

async function compare(minio, { about, input: makeInput, mostRequests }) {
  const input = makeInput();
  const bucket = await minio.makeBucket();
  await upload(input, `${bucket}/input`);
  const throughLink = (checkout, name) => async () => {
    await storage.removeFolder(`${bucket}/${name}`);
    const link = await startSlowLink(minio.port);
    const env = { AWS_ENDPOINT_URL: link.endpoint };
    const used = await runIn(checkout, `${bucket}/input`, `${bucket}/${name}`, env).finally(link.close);
    return { ...used, requests: link.requests };
  };
  const best = await bestInTurn(
    {
      "On disk": () => runIn(repository, input, freshPath("out-disk")),
      "Through the link": throughLink(repository, "ours"),
      ...(values.against && { "The other checkout": throughLink(values.against, "other") }),
    },
    Number(values.rounds),
  );
  await checkOutput(`${bucket}/ours/rows`);
  const { requests } = best["Through the link"];
  for (const { at, method, path, range = "" } of values.trace ? requests : [])
    console.log(Math.round(at - requests[0].at), method, path.replace(/^\/[^/]*/, ""), range);
  printTable(
    [about, "Wall", "CPU", "Peak RSS", "Requests"],
    Object.entries(best).map(([name, run]) => [name, ...figures(run), run.requests?.length]),
  );
  if (mostRequests) console.log(`At most ${mostRequests} requests: ${verdict(requests.length <= mostRequests)}.\n`);
}

const chosen = chosenCases(positionals, Object.keys(CASES));
printMachine();
const minio = await startMinio();
Object.assign(process.env, minio.env);
try {
  for (const name of chosen) await compare(minio, CASES[name]);
} finally {
  await minio.close();
}
