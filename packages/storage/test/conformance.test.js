import { findObjects, listAll, readBytes, storage, withReader, writeObject } from "@millrace/storage";
import { beforeEach, describe, expect, test } from "vitest";
import { workspace } from "../../../test/support/files.js";
import { GCS, S3, useCloud } from "../../../test/support/stores.js";
import { holds, KiB, MiB, noise, put } from "./support.js";

function useDisk() {
  const disk = {};
  beforeEach(() => {
    disk.root = workspace()();
  });
  return disk;
}

for (const kind of [{ name: "local disk", isAvailable: true }, S3, GCS]) {
  describe.skipIf(!kind.isAvailable)(kind.name, () => {
    const place = kind.start ? useCloud(kind) : useDisk();
    const at = (path) => `${place.root}/${path}`;
    const paths = (objects) => objects.map(({ uri }) => uri.slice(place.root.length + 1));
    const listed = async (folder = place.root) => paths(await listAll(storage, folder)).sort();

    test.each([0, 1, 64 * KiB, 5 * MiB, 10 * MiB + 1])("stores %i bytes from a reused array", async (size) => {
      const bytes = noise(size);
      const reused = Buffer.alloc(700_001);
      const info = await writeObject(storage, at("a/b"), async (writer) => {
        for (let done = 0; done < size; done += reused.length)
          await writer.write([reused.subarray(0, bytes.copy(reused, 0, done))]);
      });
      expect(info.size).toBe(size);
      expect(await storage.stat(at("a/b"))).toEqual(info);
      expect(await listAll(storage, at("a"))).toEqual([info]);
      expect(await holds(at("a/b"), bytes)).toBe(true);
    });

    test("has no object for a folder, the root or a missing name", async () => {
      await put(at("a/b"), "x");
      for (const uri of [at("a"), at("a/c"), place.root]) expect(await storage.stat(uri)).toBeUndefined();
      expect(await readBytes(storage, at("c"))).toBeUndefined();
      expect(await listed(at("c"))).toEqual([]);
    });

    test.each([10, 6 * MiB])("shows nothing of %i bytes before a commit, or after an abort", async (size) => {
      await put(at("a"), "old");
      const writer = await storage.create(at("a"));
      await writer.write([noise(size)]);
      expect(await holds(at("a"), "old")).toBe(true);
      await writer.abort();
      expect(await holds(at("a"), "old")).toBe(true);
      expect(await listed()).toEqual(["a"]);
    });

    test("ignores an abort after a commit", async () => {
      const writer = await storage.create(at("a"));
      await writer.write([noise(6 * MiB)]);
      const info = await writer.commit();
      await writer.abort();
      expect(await storage.stat(at("a"))).toEqual(info);
    });

    test("reads ranges", async () => {
      const bytes = noise(100_000);
      await withReader(storage, await put(at("a"), bytes), async (reader) => {
        for (const [offset, length] of [
          [0, 1],
          [99_999, 1],
          [500, 0],
          [123, 70_000],
        ]) {
          const target = Buffer.alloc(length);
          await reader.read(target, offset);
          expect(target.equals(bytes.subarray(offset, offset + length))).toBe(true);
        }
      });
    });

    test("never reads another version than the one asked for", async () => {
      const first = await put(at("a"), "first");
      expect((await put(at("a"), "other")).version).not.toBe(first.version);
      await expect(withReader(storage, first, (reader) => reader.read(new Uint8Array(5), 0))).rejects.toThrow(
        `${at("a")} changed after it was opened`,
      );
    });

    test("lets exactly one of several callers create an object", async () => {
      const won = await Promise.all([0, 1, 2, 3, 4].map((n) => storage.createIfAbsent(at("a"), Uint8Array.of(n))));
      expect(won.filter(Boolean)).toHaveLength(1);
      expect(await holds(at("a"), [won.indexOf(true)])).toBe(true);
    });

    test("writes, lists, moves and removes awkward names", async () => {
      const name = "k=a%2Fb/é +&?#'<x>.parquet";
      await Promise.all([put(at(`from/${name}`), "new"), put(at(`to/${name}`), "old")]);
      await storage.move(at(`from/${name}`), at(`to/${name}`));
      expect(await listed()).toEqual([`to/${name}`]);
      expect(await holds(at(`to/${name}`), "new")).toBe(true);
      await storage.remove(at(`to/${name}`));
      await storage.remove(at(`to/${name}`));
      expect(await listed()).toEqual([]);
      await expect(storage.move(at("absent"), at("b"))).rejects.toThrow("does not exist");
    });

    test("tells a folder from a sibling whose name starts alike", async () => {
      await Promise.all(["out/a", "out/deep/b", "out2/c", "out.txt"].map((path) => put(at(path), "x")));
      expect(await listed(at("out"))).toEqual(["out/a", "out/deep/b"]);
      await storage.removeFolder(at("out"));
      expect(await listed()).toEqual(["out.txt", "out2/c"]);
    });

    test("finds files by folder and by glob, in natural order", async () => {
      const names = ["d/day_10.parquet", "d/day_2.parquet", "d/other.parquet", "d/_SUCCESS", "d/day_x/p.parquet"];
      await Promise.all(names.map((path) => put(at(path), "x")));
      const found = async (pattern) => paths(await findObjects(storage, [at(pattern)]));
      expect(await found("d/day_*.parquet")).toEqual(["d/day_2.parquet", "d/day_10.parquet"]);
      expect(await found("*/{other,day_2}.parquet")).toEqual(["d/day_2.parquet", "d/other.parquet"]);
      expect(await found("d")).toHaveLength(4);
      await expect(found("d/none*")).rejects.toThrow("No file was found");
    });
  });
}
