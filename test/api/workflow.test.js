import { readdirSync } from "node:fs";
import * as millrace from "millrace";
import { expect, test } from "vitest";
import { disposed } from "../serving/helpers.js";
import { workspace } from "../support/files.js";

const { categorify, Dataset, fillMissing, normalize, select, Workflow } = millrace;

const clicks = Dataset.fromRows([
  { user: "ada", price: 1, label: 0 },
  { user: "bob", price: 3, label: 1 },
  { user: "ada", price: null, label: 1 },
]);
const branches = [select("user").pipe(categorify()), select("price").pipe(fillMissing(), normalize()), select("label")];
const unfitted = () => disposed(new Workflow(branches, { threads: 1, device: "cpu", memory: "512MiB" }));
const namesIn = (schema) => schema.map(({ name }) => name);

async function fitted() {
  const workflow = unfitted();
  await workflow.fit(clicks);
  return workflow;
}

test("besides operators, the package exports six names", () => {
  const others = Object.entries(millrace).flatMap(([name, value]) => (value.operator ? [] : name));
  expect(others.sort()).toEqual(["Dataset", "MillraceError", "Workflow", "concat", "select", "toTensors"]);
});

test("explain plans a fit and a transform, and only the transform once fitted", async () => {
  const steps = ({ passes }, name) => passes.find((pass) => pass.name === name)?.steps.map(({ label }) => label);
  const plan = await unfitted().explain(clicks);
  expect(plan).toMatchObject({ threads: 1, memoryLimitBytes: 512 * 2 ** 20, warnings: [] });
  expect(steps(plan, "fit")).toEqual(['Categorify of "user"', 'Normalize of "price"']);

  const workflow = await fitted();
  const later = await workflow.explain(clicks);
  expect([steps(later, "fit"), steps(later, "transform")]).toEqual([undefined, steps(plan, "transform")]);
  expect(later.outputSchema).toEqual(workflow.outputSchema);
  await expect(workflow.explain(Dataset.fromRows([{ user: "cy" }]))).rejects.toThrow(/no column "price"/);
});

test("without refuses what it would otherwise ignore, before and after the fit", async () => {
  expect(namesIn((await unfitted().without("label").explain(clicks)).outputSchema)).toEqual(["user", "price"]);
  for (const method of ["fit", "explain"])
    await expect(unfitted().without("lable")[method](clicks)).rejects.toThrow(/"lable" to do without.*"label"/);
  const workflow = await fitted();
  expect(() => workflow.without("label", "price")).toThrow(/one list/);
  expect(() => workflow.without()).toThrow(/one list/);
});

test("a method with no options refuses them, and transform refuses what is no Dataset", async () => {
  const workflow = await fitted();
  expect(() => workflow.transform(clicks, { memory: "1GiB" })).toThrow(/set in one place/);
  await expect(workflow.explain(clicks, { device: "gpu" })).rejects.toThrow(/set in one place/);
  await expect(workflow.save(workspace()("saved"), { overwrite: false })).rejects.toThrow(/"overwrite"/);
  await expect(workflow.explain(clicks, { rows: 5 })).rejects.toThrow(/takes no options/);
  expect(() => workflow.transform("clicks.parquet")).toThrow(/A Dataset is needed/);
  expect([clicks].map(workflow.transform, workflow)).toHaveLength(1);
});

test("a served row's fields may come in any order, among others, or from getters", async () => {
  const workflow = await fitted();
  await workflow.prepare();
  const expected = workflow.transformRows([{ user: "bob", price: 3, label: 1 }])[0];
  class Click {
    price = 3;
    label = 1;
    get user() {
      return "bob";
    }
  }
  const rows = [{ user: "bob", price: 3, label: 1 }, { label: 1, other: 7, price: 3, user: "bob" }, new Click()];
  for (const row of [...rows, ...rows]) expect(workflow.transformRow(row)).toEqual(expected);
  expect(() => workflow.transformRow({ user: "bob", prize: 3, label: 1 })).toThrow(/"price" is absent/);
});

test("what reads the tables of a disposed workflow says so, and what needs none goes on", async () => {
  const workflow = await fitted();
  const [copy, served, numeric] = [workflow.without("label"), workflow.without("label"), workflow.without("user")];
  const features = workflow.transform(clicks);
  const { train } = features.split({ train: 0.5, valid: 0.5 });
  await served.prepare();
  await workflow.dispose();
  for (const use of [
    () => copy.prepare(),
    () => copy.without("price").vocabulary("user"),
    () => copy.save(workspace()("saved")),
    () => copy.update(clicks),
    () => copy.transform(clicks).head(),
    () => features.toParquet(workspace()("out")),
    () => train.toArrow(),
    () => unfitted().fit(features),
  ])
    await expect(use()).rejects.toMatchObject({
      code: "usage",
      message: expect.stringMatching(/has been disposed of/),
    });
  expect(namesIn(features.schema)).toEqual(["user", "price", "label"]);
  expect(served.transformRow({ user: "bob", price: 3 }).user).toBe(4);
  expect(await numeric.transform(clicks).head()).toHaveLength(3);
  await disposed(copy).fit(clicks);
  expect((await copy.vocabulary("user")).values).toEqual(["ada", "bob"]);
});

test("a save that is aborted part of the way leaves the earlier one as it was", async () => {
  const at = workspace();
  await (await fitted()).save(at());
  const files = () => readdirSync(at(), { recursive: true }).sort();
  const before = files();
  const other = disposed(new Workflow(select("price", "label").pipe(categorify()), { threads: 1 }));
  await other.fit(clicks);
  const controller = new AbortController();
  const abortOnceCopied = () =>
    files().some((name) => /(price|label)-\w+\.parquet$/.test(name))
      ? controller.abort()
      : setImmediate(abortOnceCopied);
  abortOnceCopied();
  await expect(other.save(at(), { signal: controller.signal })).rejects.toMatchObject({ name: "AbortError" });
  expect(files()).toEqual(before);
  expect(namesIn((await Workflow.load(at())).outputSchema)).toEqual(["user", "price", "label"]);
});
