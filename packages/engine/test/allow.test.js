import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { allowedBy } from "@millrace/engine";
import { expect, test } from "vitest";
import { workspace } from "../../../test/support/files.js";

test("a folder allows what is under it, and nothing that leads out of it", () => {
  const at = workspace();
  for (const folder of ["data/day", "data-private", "other"]) mkdirSync(at(folder), { recursive: true });
  writeFileSync(at("other/file"), "");
  symlinkSync(at("other"), at("data/folder-link"));
  symlinkSync(at("other/file"), at("data/file-link"));
  symlinkSync(at("data/day"), at("data/today"));
  symlinkSync(at("data/day"), at("other/into-data"));
  const isAllowed = allowedBy([at("data")]);
  const inside = ["data", "data/day", "data/not/there/yet", "data/today/file", "data/a..b", "other/into-data/file"];
  const outside = [
    "data-private/file",
    "data/../other/file",
    "data/file-link",
    "data/folder-link/new/file",
    "other/into-data",
    "",
  ];
  expect([...inside, ...outside].filter((path) => isAllowed(`${at()}/${path}`))).toEqual(inside);
});

test("an allowed folder may itself be a link", () => {
  const at = workspace();
  mkdirSync(at("disk"));
  symlinkSync(at("disk"), at("data"));
  expect([at("data"), at("data/file"), at("disk/file"), at("file")].map(allowedBy([at("data")]))).toEqual([
    true,
    true,
    true,
    false,
  ]);
});

test("a prefix in a bucket ends at a slash", () => {
  const inside = ["s3://clicks/team/a", "s3://clicks/team", "gs://models/a"];
  const outside = [
    "s3://clicks/team2/a",
    "s3://clicks/team/../a",
    "gs://clicks/team/a",
    "gs://models-old/a",
    "/clicks/team/a",
  ];
  expect([...inside, ...outside].filter(allowedBy(["s3://clicks/team", "gs://models"]))).toEqual(inside);
});
