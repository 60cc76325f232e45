// An application's view of the package: its types, and its bundle.
import { execFile } from "node:child_process";
import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import { categorify, Dataset, derive, labelEncode, normalize, select, Workflow } from "millrace";
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { repository, workspace } from "../support/files.js";
import { GCS, S3, useCloud } from "../support/stores.js";

const node = (args, options) => promisify(execFile)(process.execPath, args, options).catch((failure) => failure);
const ODD = 'odd "name"\n*/';
const ROW = { user: "ada", price: 2, at: new Date(0), tags: ["a"], [ODD]: 2n ** 60n, page: "/p/17", label: "no" };

async function project(location) {
  const at = workspace();
  mkdirSync(at("node_modules"));
  symlinkSync(repository, at("node_modules/millrace"));
  const workflow = new Workflow([
    select("user", "tags").pipe(categorify()),
    select("price").pipe(normalize()),
    select("page").pipe(derive({ expr: "regexp_extract(x, '[0-9]+')" })),
    select("label").pipe(labelEncode()),
    select("at", ODD),
  ]);
  await workflow.fit(Dataset.fromRows([ROW, { ...ROW, user: "bo", price: 0.5, unread: 1 }]));
  await workflow.save(location ?? at("workflow"));
  await workflow.prepare();
  return { at, workflow };
}

test("the compiler checks live rows and options, and sees no internal member", async () => {
  const { at, workflow } = await project();
  const types = async (...flags) => (await cli(["inspect", at("workflow"), "--types", ...flags])).stdout;
  writeFileSync(at("rows.ts"), await types());
  writeFileSync(at("unlabelled.ts"), await types("--without", "label"));
  writeFileSync(at("package.json"), '{ "type": "module" }');
  copyFileSync(join(repository, "test/package/typed.ts"), at("typed.ts"));
  const literal = (row) =>
    `{ ${Object.entries(row).map(([key, value]) => `${JSON.stringify(key)}: ${value instanceof Date ? "new Date()" : typeof value === "bigint" ? `${value}n` : JSON.stringify(value)}`)} }`;
  writeFileSync(
    at("server.ts"),
    `import { Workflow } from "millrace";
    import { Workflow as Portable } from "millrace/runtime";
    import type { In, Out } from "./rows.js";
    import type * as Unlabelled from "./unlabelled.js";
    const row: In = ${literal(ROW)};
    const served: Out = ${literal(workflow.transformRow(ROW))};
    const { label, ...live } = row;
    const narrow: Unlabelled.In = live;
    for (const workflow of [await Workflow.load<In, Out>("w"), await Portable.load<In, Out>("w")]) {
      const id: number = workflow.transformRow(row)!.user;
      // @ts-expect-error
      const price: number = workflow.transformRows([row])[0].price;
      // @ts-expect-error
      workflow.transformRow({ ...row, price: "2" });
      // @ts-expect-error
      workflow.transformRow(live);
    }
    const unlabelled = (await Workflow.load<In, Out>("w")).without("label");
    const out: Unlabelled.Out | null = unlabelled.transformRow(live);
    // @ts-expect-error
    unlabelled.transformRow(live)!.label;`,
  );
  const flags = "--noEmit --strict --skipLibCheck --module nodenext --target esnext --lib esnext,dom".split(" ");
  const tsc = join(repository, "node_modules/typescript/bin/tsc");
  const { stdout, code } = await node([tsc, ...flags, "typed.ts", "server.ts"], { cwd: at() });
  expect({ stdout, code }).toEqual({ stdout: "", code: undefined });
  expect(await cli(["inspect", at("rows.ts"), "--types"])).toMatchObject({ status: 2 });
});

const SERVER = `import { Dataset, Workflow } from "millrace";
import { dataError } from "millrace/plugin";
Workflow.load(process.argv[2]).then(async (workflow) => {
  await workflow.prepare();
  const { user, price, page } = workflow.transformRow(JSON.parse(process.argv[3]));
  const refusal = await Dataset.fromRows([{ a: 1 }]).head().catch((error) => error);
  console.log(JSON.stringify({ user, price, page, isOurs: refusal instanceof dataError("").constructor, refusal: refusal.message }));
});`;

/** The bundle lies alone in a folder, from which no package can be found. */
async function expectToServe(format, location) {
  const { at, workflow } = await project(location);
  const outfile = workspace()(format === "esm" ? "server.mjs" : "server.cjs");
  await build({
    stdin: { contents: SERVER, resolveDir: at() },
    bundle: true,
    platform: "node",
    format,
    outfile,
    logLevel: "error",
  });
  const { stdout, stderr } = await node([outfile, location ?? at("workflow"), JSON.stringify({ ...ROW, [ODD]: 1 })]);
  expect(stderr).toBe("");
  const { user, price } = workflow.transformRow(ROW);
  expect(JSON.parse(stdout)).toEqual({
    user,
    price,
    page: "17",
    isOurs: true,
    refusal: expect.stringContaining("--external:millrace"),
  });
}

test.each(["esm", "cjs"])("a server bundles with esbuild as %s", (format) => expectToServe(format));

for (const store of [S3, GCS]) {
  describe.skipIf(!store.isAvailable)(store.name, () => {
    const cloud = useCloud(store);
    test("a bundled ES module loads its workflow from there", () => expectToServe("esm", `${cloud.root}/workflow`));
  });
}
